from pkgutil import resolve_name

from typer.main import get_command

from qpwm.cli import new_app, script
from qpwm.errors import QpwmError, nearest
from qpwm.study.reports.registry import AUDITS


def main(name: str, arguments: list[str]) -> None:
    """Run an audit's job. NAME is as in memory:measure, and the ARGUMENTS are that function's."""
    if (audit := name.partition(":")[0]) not in AUDITS:
        raise QpwmError(f"There is no audit '{audit}'. {nearest(audit, AUDITS)}")
    (app := new_app()).command()(resolve_name(f"qpwm.study.reports.{name}"))
    get_command(app).main(arguments, name, standalone_mode=False)


if __name__ == "__main__":
    script(main)

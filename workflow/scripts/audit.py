from typer.main import get_command

from qpwm.cli import new_app, script
from qpwm.errors import QpwmError, nearest
from qpwm.study.reports.registry import AUDITS, function_of


def main(name: str, arguments: list[str]) -> None:
    """Run the audit NAME on one domain. The ARGUMENTS are those of its module's `measure`."""
    if name not in AUDITS:
        raise QpwmError(f"There is no audit '{name}'. {nearest(name, AUDITS)}")
    app = new_app()
    app.command()(function_of(name, "measure"))
    get_command(app).main(arguments, name, standalone_mode=False)


if __name__ == "__main__":
    script(main)

"""The qpwm xq commands. Each imports what it needs, so that --help answers at once."""

from qpwm.cli import new_app

app = new_app()


@app.callback()
def xq() -> None:
    """Score explanation quality: whether predictions follow a mechanism."""

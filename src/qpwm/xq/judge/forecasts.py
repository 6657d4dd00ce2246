"""The interventional step of CC: reading a re-forecast, and scoring it against the mechanism."""

import re

from qpwm.errors import QpwmError
from qpwm.xq.figures import Figure, close, read_figure


def read_price(answer: str) -> Figure | None:
    """The number on the last line that starts with PRICE:, whatever Markdown is around it."""
    lines = re.findall(r"(?im)^\W*price:(.*)$", re.sub("[*`]", "", answer))
    try:
        last = re.sub(r"(?i)(per share|a share|/ ?share)?[.\s]*$", "", lines[-1][:100])
        return read_figure(last, "PRICE", "amount")
    except (IndexError, QpwmError):
        return None


def tracking(start: float, implied: float, forecast: Figure) -> float:
    """0 for a move in the wrong direction; otherwise the smaller move over the larger."""
    ratio = (forecast.value - start) / (implied - start)
    if ratio <= 0:
        return 0.0
    return (
        1.0
        if close(Figure(implied), Figure(forecast.value, forecast.doubt))
        else min(ratio, 1 / ratio)
    )

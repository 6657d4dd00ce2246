"""The interventional step of CC: reading a re-forecast, and scoring it against the mechanism."""

import re

from qpwm.errors import QpwmError
from qpwm.xq.memo.figures import Figure, close, read_figure


def read_price(answer: str) -> Figure | None:
    """The last line with a digit must be PRICE: and a price, whatever Markdown is around it."""
    lines = [line for line in re.sub("[*`]", "", answer).splitlines() if re.search(r"\d", line)]
    if not (found := lines and re.match(r"(?i)\W*price:(.*)", lines[-1])):
        return None
    written = re.sub(r"(?i)(per share|a share|/ ?share)?[.\s]*$", "", found[1][:100])
    try:
        price = read_figure(written, "PRICE", "amount")
    except QpwmError:
        return None
    return price if price.value >= 0 else None  # (86.63) may be an aside, and is no price if not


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

"""Read a forecast made after an intervention, and score it against the memo's mechanism.

This is the interventional step of CC.
"""

import re

from qpwm.errors import QpwmError
from qpwm.xq.memo.figures import Figure, close, read_figure


def read_price(answer: str) -> Figure | None:
    """Read the price that ends a forecaster's answer, or return None if there is none.

    The last line with a digit must be PRICE: and a price, whatever Markdown is around it.
    """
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
    """Score from 0 to 1 how well a forecast follows the move from `start` to the `implied` price.

    A move in the wrong direction scores 0. Any other scores the smaller move over the larger.
    """
    ratio = (forecast.value - start) / (implied - start)
    if ratio <= 0:
        return 0.0
    if close(Figure(implied), Figure(forecast.value, forecast.doubt)):
        return 1.0
    return min(ratio, 1 / ratio)

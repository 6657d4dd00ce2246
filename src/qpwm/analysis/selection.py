"""The rule by which a shared setting is chosen."""

from collections.abc import Mapping

_DIGITS = 9  # means that agree to this many are a tie


def best_candidate(success: Mapping[float, float]) -> float:
    """The candidate with the best mean validation success. A tie goes to the smallest."""
    return float(max(sorted(success), key=lambda candidate: round(success[candidate], _DIGITS)))

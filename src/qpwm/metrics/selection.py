"""The rule by which a shared setting is chosen."""

from collections.abc import Mapping

import pandas as pd

_DIGITS = 9  # means that agree to this many are a tie
SUCCESS, RETURN = "success", "total_reward"
FINAL = "final_"  # before either, for the last model's, where a sweep's own are the curve's mean


def measure_of(episodes: pd.DataFrame) -> str:
    """Of one domain: its success, or its return if it defines none."""
    return SUCCESS if SUCCESS in episodes and episodes[SUCCESS].notna().any() else RETURN


def candidate_scores(rows: pd.DataFrame) -> pd.DataFrame:
    """[coefficient, domain]. So that domains can be averaged, returns are scaled to [0, 1]."""
    scores = {}
    for domain, own in rows.groupby("domain", sort=False):
        means = own.groupby("coefficient")[measure := measure_of(own)].mean()
        low, span = (0, 1) if measure == SUCCESS else (means.min(), means.max() - means.min())
        scores[domain] = (means - low) / (span or 1)
    return pd.DataFrame(scores)


def best_candidate(success: Mapping[float, float]) -> float:
    """The candidate with the best mean validation success. A tie goes to the smallest."""
    return float(max(sorted(success), key=lambda candidate: round(success[candidate], _DIGITS)))

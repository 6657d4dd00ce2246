"""The rule by which a shared setting is chosen."""

from collections.abc import Mapping

import pandas as pd

_DIGITS = 9  # means that agree to this many are a tie
SUCCESS, RETURN = "success", "total_reward"
# A sweep may score a candidate by the mean of its learning curve. The columns with this prefix then
# hold the last model's scores.
FINAL = "final_"


def measure_of(episodes: pd.DataFrame) -> str:
    """Name the column that scores one domain's episodes: success, or return if it defines none."""
    return SUCCESS if SUCCESS in episodes and episodes[SUCCESS].notna().any() else RETURN


def candidate_scores(rows: pd.DataFrame) -> pd.DataFrame:
    """Tabulate each candidate coefficient's mean score on each domain, as [coefficient, domain].

    Returns are scaled to [0, 1] within a domain, so that domains can be averaged.
    """
    scores = {}
    for domain, episodes in rows.groupby("domain", sort=False):
        measure = measure_of(episodes)
        means = episodes.groupby("coefficient")[measure].mean()
        low, span = (0, 1) if measure == SUCCESS else (means.min(), means.max() - means.min())
        scores[domain] = (means - low) / (span or 1)
    return pd.DataFrame(scores)


def best_candidate(success: Mapping[float, float]) -> float:
    """Pick the coefficient with the best mean validation score. A tie goes to the smallest."""
    return float(max(sorted(success), key=lambda candidate: round(success[candidate], _DIGITS)))

"""What the calibration audit says of a user's own task: a verdict, and the pairs behind it."""

import pandas as pd

from qpwm.analysis.calibration import PRIMARY

_ORACLES = {
    "exact": "Q* is exact.",
    "point-based": "Q* is a point-based lower bound, so the gaps are estimates.",
    "random-policy": "It has no oracle: Monte Carlo values of the random policy stand in for Q*, "
    "so this is evidence and no proof.",
}
WITNESS_NOTE = (
    "A history lists observations with the actions between them in brackets. Regret is the least "
    "that any one action loses in the worse of the two: an agent that merges them loses that much "
    "at this step alone."
)


def verdict(domain: str, uniform: pd.DataFrame, witnesses: pd.DataFrame) -> str:
    beliefs, oracle = uniform["beliefs"].iloc[0], _ORACLES[uniform["oracle"].iloc[0]]
    if witnesses.empty:
        found = "no miss was found: all pairs that differ much in value are far apart in the tests"
    elif witnesses["blind"].any():
        found = (
            "THE TESTS MISS SOMETHING THAT CONTROL NEEDS: some histories respond alike to every "
            "test, yet differ in value. Add a probe, or raise test_steps or any select"
        )
    else:
        found = (
            "the tests tell apart all histories that differ in value, but some only faintly: "
            f"within {PRIMARY[0]}, though scaled Q* differs by over {PRIMARY[1]}"
        )
    return f"{domain}, over {beliefs:,.0f} beliefs: {found}. {oracle}"


def witness_view(witnesses: pd.DataFrame) -> pd.DataFrame:
    """Two lines for each pair."""
    lines = []
    for number, pair in enumerate(witnesses.to_dict("records"), 1):
        figures = [f"{pair[name]:z.3f}" for name in ("test_distance", "gap", "regret")]
        lines.append([str(number), *figures, pair["best_1"], pair["history_1"]])
        lines.append(["", "", "", "", pair["best_2"], pair["history_2"]])
    columns = ["pair", "test distance", "gap in Q*", "regret", "best action", "history"]
    return pd.DataFrame(lines, columns=columns).set_index("pair")

"""A `.pomdp` file's model as tables."""

import numpy as np
from scipy.sparse import csr_array, vstack

from qpwm.errors import QpwmError
from qpwm.tasks.finite.pomdp import Pomdp, as_categoricals
from qpwm.tasks.finite.simulator import CustomTabular
from qpwm.tasks.values import DISCOUNT

MAX_ENTRIES = 50_000_000


def pomdp_tables(pomdp: Pomdp, horizon: int) -> CustomTabular:
    """In tables, what is observed depends on the state alone, and an episode begins by observing.

    So a state is repeated for each way in which an action has it emit, and once more for the start,
    where it shows a blank. Other observations are one-hot.
    """
    blank, starts = pomdp.n_observations, pomdp.start.indices
    origins, rows = starts.tolist(), [np.eye(1, blank + 1, blank)[0]] * len(starts)
    index: dict[tuple[int, bytes], int] = {}
    arrival = np.empty((pomdp.n_actions, pomdp.n_states), int)
    for action, emission in enumerate(pomdp.emissions):
        for state, row in enumerate(np.pad(emission.toarray(), ((0, 0), (0, 1)))):
            arrival[action, state] = index.setdefault((state, row.tobytes()), len(origins))
            if arrival[action, state] == len(origins):
                origins.append(state)
                rows.append(row)

    n, widest = len(origins), max(int(np.diff(t.indptr).max()) for t in pomdp.transitions)
    if n * pomdp.n_actions * widest > MAX_ENTRIES:
        raise QpwmError(
            f"As tables this task has {n:,} states x {pomdp.n_actions} actions x {widest:,} "
            f"successors, over the limit of {MAX_ENTRIES:,}. Make its transitions sparser."
        )
    by_action = [
        csr_array((t.data, to[t.indices], t.indptr), (pomdp.n_states, n))[origins]
        for t, to in zip(pomdp.transitions, arrival, strict=True)
    ]
    by_state = np.arange(n * pomdp.n_actions).reshape(-1, n).T.ravel()
    return CustomTabular(
        start=as_categoricals(csr_array(pomdp.start.data[None])),
        transition=as_categoricals(vstack(by_action, "csr")[by_state]),
        emission=as_categoricals(csr_array(np.array(rows))),
        reward=pomdp.rewards[origins],
        terminal=np.zeros(n, bool),
        success=np.zeros(n, bool),
        cued=np.ones(n, bool),
        hidden=np.array(origins, float)[:, None],
        observations=np.eye(blank + 1, blank, dtype=np.float32),
        horizon=horizon,
        has_success=False,
        discount=pomdp.discount if pomdp.discount < 1 else DISCOUNT,
        action_names=list(pomdp.actions),
        observation_names=[*pomdp.observations, "(start)"],
    )

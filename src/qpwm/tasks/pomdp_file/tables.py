"""A `.pomdp` file's model as tables."""

import numpy as np
from scipy.sparse import csr_array, vstack

from qpwm.errors import QpwmError
from qpwm.tasks.finite.pomdp import Pomdp, as_categoricals
from qpwm.tasks.finite.simulator import CustomTabular
from qpwm.tasks.values import DISCOUNT

MAX_ENTRIES = 50_000_000


def pomdp_tables(pomdp: Pomdp, horizon: int) -> CustomTabular:
    """Convert the POMDP of a `.pomdp` file to the tables of a task with this horizon.

    In tables, what is observed depends on the state alone, and an episode begins by observing. So a
    state is repeated for each way in which an action has it emit, and once more for the start,
    where it shows a blank. Other observations are one-hot.
    """
    origins, emissions, arrival = _repeated_states(pomdp)
    n = len(origins)
    widest = max(int(np.diff(transition.indptr).max()) for transition in pomdp.transitions)
    if n * pomdp.n_actions * widest > MAX_ENTRIES:
        raise QpwmError(
            f"As tables this task has {n:,} states x {pomdp.n_actions} actions x {widest:,} "
            f"successors, over the limit of {MAX_ENTRIES:,}. Make its transitions sparser."
        )
    by_action = [
        csr_array((moves.data, copy_of[moves.indices], moves.indptr), (pomdp.n_states, n))[origins]
        for moves, copy_of in zip(pomdp.transitions, arrival, strict=True)
    ]
    by_state = np.arange(n * pomdp.n_actions).reshape(-1, n).T.ravel()
    return CustomTabular(
        start=as_categoricals(csr_array(pomdp.start.data[None])),
        transition=as_categoricals(vstack(by_action, "csr")[by_state]),
        emission=as_categoricals(csr_array(emissions)),
        reward=pomdp.rewards[origins],
        terminal=np.zeros(n, bool),
        success=np.zeros(n, bool),
        cued=np.ones(n, bool),
        hidden=np.array(origins, float)[:, None],
        observations=np.eye(pomdp.n_observations + 1, pomdp.n_observations, dtype=np.float32),
        horizon=horizon,
        has_success=False,
        discount=pomdp.discount if pomdp.discount < 1 else DISCOUNT,
        action_names=list(pomdp.actions),
        observation_names=[*pomdp.observations, "(start)"],
    )


def _repeated_states(pomdp: Pomdp) -> tuple[list[int], np.ndarray, np.ndarray]:
    """Make a copy of each start state, and of each state for every way in which it can emit.

    It returns the state that each copy stands for; each copy's emission [copies, O + 1], in which
    the blank comes last; and the copy [A, S] in which each action arrives at each state.
    """
    blank = pomdp.n_observations
    origins = pomdp.start.indices.tolist()
    emissions = [np.eye(1, blank + 1, blank)[0]] * len(origins)
    copies: dict[tuple[int, bytes], int] = {}
    arrival = np.empty((pomdp.n_actions, pomdp.n_states), int)
    for action, emission in enumerate(pomdp.emissions):
        for state, row in enumerate(np.pad(emission.toarray(), ((0, 0), (0, 1)))):
            key = state, row.tobytes()
            if key not in copies:
                copies[key] = len(origins)
                origins.append(state)
                emissions.append(row)
            arrival[action, state] = copies[key]
    return origins, np.array(emissions), arrival

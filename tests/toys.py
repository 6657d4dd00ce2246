"""Two tasks unlike GridWorld, to show that nothing downstream depends on it."""

import gymnasium
import numpy as np

from qpwm.tasks.distributions import Categoricals
from qpwm.tasks.finite.domain import Domain, SplitPrior, StructuralTest
from qpwm.tasks.finite.simulator import CustomTabular, Tabular
from qpwm.tasks.finite.task import CustomTabularTask, TabularTask
from qpwm.tasks.finite.tests import UNSEEN, TestFamily
from qpwm.tasks.task import REACTIVE


def noisy_task(seed=0):
    """Six states, the last one terminal, with random transitions, emissions and tests."""
    rng = np.random.default_rng(seed)
    n_states, n_actions, n_observations, n_tests = 6, 2, 3, 5

    def rows(count, n_values, width):
        supports = (rng.choice(n_values, width, replace=False).tolist() for _ in range(count))
        return [dict(zip(s, rng.dirichlet(np.ones(width)), strict=True)) for s in supports]

    terminal = np.arange(n_states) == n_states - 1
    tables = Tabular(
        start=Categoricals.of(rows(1, n_states - 1, 4)),
        transition=Categoricals.of(
            rows((n_states - 1) * n_actions, n_states, 3) + [{n_states - 1: 1.0}] * n_actions
        ),
        emission=Categoricals.of(rows(n_states, n_observations, 2)),
        reward=rng.random((n_states, n_actions)) * ~terminal[:, None],
        terminal=terminal,
        success=terminal,
        cued=~terminal,
        hidden=np.zeros((n_states, 1)),
        observations=np.eye(n_observations, dtype=np.float32),
        horizon=5,
    )
    tests = TestFamily(
        probes=np.array([[*rng.permutation(n_states - 1), n_states - 1] for _ in range(n_tests)]),
        outcomes=rng.choice([UNSEEN] * 4 + [0, 1], (n_tests, n_states)),
        actions=rng.choice([REACTIVE, 0, 1], (n_tests, 4)),
        heuristics=rng.integers(n_actions, size=(n_tests, n_observations)),
        lengths=rng.integers(1, 5, n_tests),
        weights=rng.dirichlet(np.ones(n_tests)),
        outcome_values=np.c_[:2],
    )
    return tables, tests


class Corridor(gymnasium.Env):
    """Walk away from a sign, name its side, and see it again. Observations are 2 x 3 images."""

    action_space = gymnasium.spaces.Discrete(3)  # name left, name right, walk

    def __init__(self, split):
        self.length, self.state = {"id": 3, "long": 6}[split], None

    def start_states(self):
        return {(0, side, None): 0.5 for side in (0, 1)}

    def get_state(self):
        return self.state

    def set_state(self, state):
        self.state = state

    def observe(self):
        position, side, named = self.state
        image = np.zeros((2, 3), np.float32)
        image[0, side], image[1] = position == 0 or named is not None, position == self.length
        return image

    def step(self, action):
        position, side, named = self.state
        if position < self.length:
            position += action == 2
        elif action < 2:
            named = action
        self.state = position, side, named
        won = named == side
        return self.observe(), float(won), named is not None, False, {"success": won}


CORRIDOR = Domain(
    make=Corridor,
    splits={name: SplitPrior(name, 0.5) for name in ("id", "long")},
    horizon=14,
    train_episodes=20_000,
    validation_episodes=100,
    tests=[
        StructuralTest(lambda s: s, (2,) * steps + (0,), lambda s: None if s[2] is None else s[1])
        for steps in range(4)
    ],
    n_outcomes=2,
    experts=[lambda s, side=side: [2] if s[0] < 3 else [side] for side in (0, 1)],
    belief_target=lambda state: (state[1], 0),
    belief_head="gaussian",
    cued=lambda state: True,
    hidden=lambda state: (state[1],),
    describe=lambda state: f"side {state[1]}",
)


def as_custom(tables):
    """The same tables, for the code that serves a custom task."""
    actions, seen = (list(map(str, range(n))) for n in (tables.n_actions, len(tables.observations)))
    return CustomTabular(*vars(tables).values(), True, 0.9, actions, seen)


def task_on(tables, tests=None):
    """Of the kind that these tables have, with nothing but its simulator and tests."""
    kind = CustomTabularTask if isinstance(tables, CustomTabular) else TabularTask
    return kind(tables, tests, *[None] * 5)

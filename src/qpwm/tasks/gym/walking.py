"""Turn a user's environment into tables, by visiting every state that it can reach.

The chances of a random step are estimated by sampling.
"""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable
from dataclasses import replace
from functools import partial

import numpy as np
from gymnasium import spaces

from qpwm.streams import stream, uniform
from qpwm.tasks.distributions import Categoricals
from qpwm.tasks.finite.simulator import CustomTabular
from qpwm.tasks.gym.checking import Checked
from qpwm.tasks.gym.environment import Environment, Step
from qpwm.tasks.gym.states import key_of
from qpwm.tasks.simulator import Stages, frame_name, quietly
from qpwm.tasks.values import DISCOUNT

MAX_CALLS = 1_000_000  # of an environment that is copied
MAX_STATES, MAX_STARTS, MAX_OUTCOMES = 20_000, 5000, 200
START_DRAWS, STEP_DRAWS = 50_000, 4000


class NotFinite(Exception):
    """The environment cannot be turned into tables. The message says which limit it passed."""


class TooRandom(NotFinite):
    """The task may well be finite, but its chances would take too long to estimate."""


def walked_tables(task: Checked, stages: Stages = quietly) -> tuple[CustomTabular, np.ndarray]:
    """Visit every reachable state, and give the tables and the state [probes, S] each probe leaves.

    A state of the tables is the environment's state together with what was observed on reaching it.
    It raises `NotFinite` if there are too many.
    """
    if not (env := task.env).actions.choices:
        raise NotFinite("its actions are continuous")
    if not env.family.finite:
        raise NotFinite("its family has too many states")
    walk = _Walk(env)
    starts = stages("listing its starts", walk.draws[: env.family.start_draws or START_DRAWS])
    start = walk.sample(env.reset, starts, MAX_STARTS)[0]
    n_actions, known = len(env.actions), {}
    moves, probes = [], []
    # The list grows as the walk goes.
    for i, step in enumerate(stages("listing its states", walk.steps)):
        if step.ended:
            moves += [({i: 1.0}, 0.0)] * n_actions
            probes.append([i] * len(env.probes))
            continue
        if (key := key_of(step.state)) not in known:
            calls = (partial(env.after, step, action) for action in range(n_actions))
            known[key] = [
                walk.sample(call, walk.draws[:STEP_DRAWS], MAX_OUTCOMES) for call in calls
            ]
        moves += known[key]
        probed = (probe(env.copy(step.state)) for probe in env.probes)
        probes.append([walk.visit(step._replace(state=state)) for state in probed])

    task.again()
    frames = np.array([step.observation for step in walk.steps])
    bank, shown = np.unique(frames, axis=0, return_inverse=True)
    tables = CustomTabular(
        start=Categoricals.of([start]),
        transition=Categoricals.of([chances for chances, _ in moves]),
        emission=Categoricals.of([{frame: 1.0} for frame in shown]),
        reward=np.array([reward for _, reward in moves]).reshape(-1, n_actions),
        terminal=np.array([step.ended for step in walk.steps]),
        success=np.array([step.success for step in walk.steps]),
        cued=np.ones(len(frames), bool),
        hidden=np.array(_numbered([key_of(step.state) for step in walk.steps]), float)[:, None],
        observations=bank,
        horizon=task.horizon,
        has_success=env.has_success,
        discount=DISCOUNT,
        action_names=env.actions.names,
        observation_names=[_observation_name(env, frame) for frame in bank],
        masks=_masks(env, walk.steps),
    )
    return tables, np.array(probes, np.int32).T


def redrawn(tables: CustomTabular) -> CustomTabular:
    """Give the tables as another walk might have estimated them, with about the same errors."""
    rng = np.random.default_rng(0)

    def jittered(rows: Categoricals, draws: int) -> Categoricals:
        """Perturb each row's chances by the sampling error of so many draws."""
        counts = rng.gamma(rows.probabilities * draws)
        return Categoricals(rows.values, counts / counts.sum(1, keepdims=True))

    start, transition = jittered(tables.start, START_DRAWS), jittered(tables.transition, STEP_DRAWS)
    return replace(tables, start=start, transition=transition)


class _Walk:
    """The states found so far, numbered in the order that they were met."""

    def __init__(self, env: Environment) -> None:
        self._most_calls = MAX_CALLS if env.copied else np.inf
        self._env, self.draws = env, uniform(stream(0, "walk"), np.arange(START_DRAWS)).tolist()
        self._index: dict[Hashable, int] = {}
        self.steps: list[Step] = []
        self._calls = 0

    def visit(self, step: Step) -> int:
        """Give the number of a step's state, and add it to `steps` if it is new."""
        index = self._index.setdefault(step.key, len(self.steps))
        if index == MAX_STATES:
            raise NotFinite(f"it has over {MAX_STATES:,} states; is a step counter among them?")
        if index == len(self.steps):
            self.steps.append(self._env.kept(step))
        return index

    def sample(
        self, call: Callable[[float], Step], draws: Iterable[float], limit: int
    ) -> tuple[dict[int, float], float]:
        """Repeat a reset or a step, and give each next state's chance and the mean reward.

        A call that takes no random number is made once. Over `limit` outcomes raise `NotFinite`.
        """
        counts, reward = Counter[int](), 0.0
        for draw in draws:
            step = call(draw)
            counts[self.visit(step)] += 1
            reward += step.reward
            if len(counts) > limit:
                raise NotFinite(f"one call has over {limit:,} outcomes")
            if not self._env.drew:
                break
        self._calls += (total := counts.total())
        if self._calls > self._most_calls:
            raise TooRandom(f"its chances would take over {self._most_calls:,} steps to estimate")
        return {index: count / total for index, count in counts.items()}, reward / total


def _masks(env: Environment, steps: list[Step]) -> np.ndarray:
    """Give the legal choices [S, A], or none if there are no masks. An ending allows all."""
    if not env.masked:
        return np.zeros((0, 0), bool)
    every = np.ones(len(env.actions), bool)
    return np.array([every if step.legal is None else step.legal for step in steps])


def _numbered(keys: list[Hashable]) -> list[int]:
    """Number keys in the order that they first occur, so that equal keys share a number."""
    numbers: dict[Hashable, int] = {}
    return [numbers.setdefault(key, len(numbers)) for key in keys]


def _observation_name(env: Environment, frame: np.ndarray) -> str:
    """Name an observation for reports: by its value if it is Discrete, or else by its entries."""
    if isinstance(env.observations.space, spaces.Discrete):
        return str(env.observations.native(frame))
    return frame_name(frame)

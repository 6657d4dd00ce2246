"""From a task in the settings to all that the later stages read."""

from time import perf_counter
from typing import NamedTuple

import numpy as np

from qpwm.analysis.calibration import sample_pairs, value_gaps
from qpwm.analysis.families import distances_by_test, select_tests
from qpwm.analysis.oracle import DISCOUNT, min_max_scaled
from qpwm.analysis.own_calibration import ALIKE, MARGINS
from qpwm.analysis.solver import solve
from qpwm.domains.own.cassandra import read_pomdp
from qpwm.domains.own.environment import Environment
from qpwm.domains.own.pomdp_tables import pomdp_tables
from qpwm.domains.own.stepping import live_simulator
from qpwm.domains.own.walking import NotFinite, walked_tables
from qpwm.errors import QpwmError
from qpwm.plugins import file_of, is_code
from qpwm.responses.sequences import coded_responses
from qpwm.settings import TaskSettings
from qpwm.simulation.collection import random_histories
from qpwm.simulation.live import Live
from qpwm.simulation.pomdp import Pomdp
from qpwm.simulation.sequences import CodedWalks, coded, walks
from qpwm.simulation.tables import OwnTables
from qpwm.simulation.task import BeliefTarget, Task, World, Worlds

N_TESTS, POOL = 100, 400
_CATEGORIES = 1000  # that BD-S predicts, at most; further states share them
_WIDE = 256  # entries of an observation that is taken as an image
_SELECTION_PAIRS, _TIMED_HISTORIES = 20_000, 100


class Compiled(NamedTuple):
    task: Task
    worlds: Worlds
    how: str


class LiveSeconds(NamedTuple):
    step: float
    filter: float  # of one history, per particle
    responses: float  # of one history, per rollout


def compile_own(own: TaskSettings) -> Compiled:
    if not is_code(own.source):
        tables = pomdp_tables(read_pomdp(file_of(own.source)), own.horizon, DISCOUNT)
        return _finite(tables, np.arange(tables.n_states, dtype=np.int32)[None], own)
    env = Environment(own.source, own.arguments)
    played = env.checked_play(own.horizon)
    try:
        return _finite(*walked_tables(env, own.horizon, DISCOUNT), own)
    except NotFinite as limit:
        why = str(limit)
    if own.select:
        raise QpwmError(
            f"{own.source} is not finite ({why}), so it has no oracle. Remove `select`."
        )
    live = live_simulator(env, played, own)
    n_cells, n_actions = len(live.prototypes), live.n_actions
    task = Task(
        live,
        walks(n_actions, len(env.probes), own.test_steps, N_TESTS),
        np.full((1, n_actions), 1 / n_actions),
        "pixels" if live.observations.shape[1] > _WIDE else "standardised",
        _categories(np.arange(n_cells)),
        *_episodes(own),
    )
    return _compiled(task, f"not finite ({why}), so it runs in plain Python")


def live_seconds(task: Task) -> LiveSeconds:
    """From the time of a few random episodes."""
    live = task.simulator
    assert isinstance(live, Live)
    histories, states = random_histories(live, _TIMED_HISTORIES, 0)
    rows, began = np.arange(10 * len(states)), perf_counter()
    live.advance(states[rows % len(states)], rows % live.n_actions, 0, rows, 0)
    step = (perf_counter() - began) / len(rows)
    return LiveSeconds(step, step * histories.lengths.mean(), step * task.tests.lengths.sum())


def _finite(tables: OwnTables, probes: np.ndarray, own: TaskSettings) -> Compiled:
    family = walks(tables.n_actions, len(probes), own.test_steps, POOL if own.select else N_TESTS)
    tests, bank = coded(family, probes, len(tables.observations)), tables.observations
    how = f"{tables.n_states:,} states and {len(bank):,} observations as tables, with "
    if own.select:
        tests = tests.take(_selected(tables, tests, own.select))
        how += f"{len(tests.lengths)} selected of "
    small = np.abs(bank).max() <= 1 and (bank.shape[1] <= _WIDE or bank.sum(1).max() <= 1)
    task = Task(
        tables,
        tests,
        np.full((1, *tables.reward.shape), 1 / tables.n_actions),
        "raw" if small else "pixels" if bank.shape[1] > _WIDE else "standardised",
        _categories(tables.hidden[:, 0].astype(int) % _CATEGORIES),
        *_episodes(own),
    )
    return _compiled(task, f"{how}{len(family.lengths)} tests")


def _selected(tables: OwnTables, pool: CodedWalks, count: int) -> list[int]:
    solution = solve(Pomdp.of(tables), observed_start=True)
    if (n := len(solution.known)) == 1:
        return [0]
    beliefs, pairs = solution.known.beliefs, sample_pairs(n, _SELECTION_PAIRS, 0)
    distances = distances_by_test((beliefs @ own for own in coded_responses(tables, pool)), pairs)
    gaps = value_gaps(min_max_scaled(solution.action_values(beliefs)), pairs)
    chosen = select_tests(distances, gaps, count)
    # The miss rate counts large gaps alone. Any room left goes to pairs that would be merged.
    telling = distances[:, gaps > MARGINS["exact" if solution.exact else "point-based"]] >= ALIKE
    while len(chosen) < count and (gains := telling[:, ~telling[chosen].any(0)].sum(1)).any():
        chosen.append(int(gains.argmax()))
    return chosen


def _categories(of_state: np.ndarray) -> BeliefTarget:
    return BeliefTarget(np.c_[: of_state.max() + 1].astype(np.float32), of_state, "categorical")


def _episodes(own: TaskSettings) -> tuple[int, int]:
    return own.episodes, max(1, own.episodes // 10)


def _compiled(task: Task, how: str) -> Compiled:
    world = World(task.simulator, task.simulator, task.experts, np.zeros((0, 1)), None)
    return Compiled(task, Worlds({"id": world}), how)

"""Compile a user's task: from its settings to the `Task` and splits that later stages read."""

import json
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from qpwm.errors import QpwmError
from qpwm.metrics.calibration import sample_pairs
from qpwm.metrics.test_selection import distances_by_test, select_tests
from qpwm.plugins import file_of, is_pomdp
from qpwm.tasks.calibration import ALIKE, scaled_gaps
from qpwm.tasks.finite.choices import control_tests
from qpwm.tasks.finite.simulator import CustomTabular
from qpwm.tasks.finite.solver import solve_tables
from qpwm.tasks.finite.task import CustomTabularSplit, CustomTabularTask
from qpwm.tasks.finite.tests import CodedWalks, coded
from qpwm.tasks.gym.checking import Checked, checked
from qpwm.tasks.gym.environment import Environment
from qpwm.tasks.gym.sources import shown_name
from qpwm.tasks.gym.walking import NotFinite, TooRandom, redrawn, walked_tables
from qpwm.tasks.pomdp_file.reading import read_pomdp
from qpwm.tasks.pomdp_file.tables import pomdp_tables
from qpwm.tasks.sampled.programs import held_actions
from qpwm.tasks.sampled.projections import Projections
from qpwm.tasks.sampled.simulator import Sampled, resized, session
from qpwm.tasks.sampled.task import SampledSplit, SampledTask, SampledTests
from qpwm.tasks.sampled.tests import contests_for
from qpwm.tasks.settings import TaskSettings
from qpwm.tasks.simulator import DEFAULT_HORIZON, Simulator, Stages, quietly
from qpwm.tasks.task import BeliefTarget, Split, Splits, Task
from qpwm.tasks.trust import check_chances
from qpwm.tasks.walks import walks

N_TESTS, POOL = 100, 400  # ordinary tests; and those that `select` chooses from
_CATEGORIES = 1000  # that BD-S predicts, at most; further states share them
_WIDE = 256  # entries of an observation that is taken as an image
_SELECTION_PAIRS, _PROTOTYPES = 20_000, 32
_NO_TARGETS = np.zeros((0, 1))  # for the isolation audit, which is not run


class Compiled(NamedTuple):
    """A compiled task, with what the user should be told about it."""

    task: Task
    split: Split  # the same simulator, for evaluation
    how: str  # how it runs, in words
    warnings: tuple[str, ...] = ()


def compile_custom(
    settings: TaskSettings, env: Environment | None = None, stages: Stages = quietly
) -> Compiled:
    """Check a task, turn it into tables if it is finite, and give it its tests."""
    if is_pomdp(settings.source):
        pomdp = read_pomdp(file_of(settings.source))
        tables = pomdp_tables(pomdp, settings.horizon or DEFAULT_HORIZON)
        return _compile_finite(tables, np.arange(tables.n_states, dtype=np.int32)[None], settings)
    found = checked(
        env or Environment(settings.source, settings.arguments), settings.horizon, stages
    )
    try:
        tables, probes = walked_tables(found, stages)
    except NotFinite as limit:
        why = limit
    else:
        compiled = _compile_finite(tables, probes, settings)
        check_chances(compiled.task, redrawn(tables))
        return compiled
    if settings.select:
        raise QpwmError(
            f"{settings.source} is not finite ({why}), so it has no oracle. Remove `select`."
        )
    how = f"not finite ({why}), so it runs in plain Python"
    compiled = _compile_sampled(found, settings, how, stages)
    if isinstance(why, TooRandom):
        switched = (
            f"This task may be finite, but {why}. So it has the estimated beliefs and the tests "
            "of a task that is not. With get_state() and set_state(state) there is no such limit."
        )
        return compiled._replace(warnings=(switched,))
    return compiled


def held_out_splits(settings: TaskSettings, trained_on: Split) -> Splits:
    """Compile the task under the arguments of each of its `splits`. `trained_on` comes first."""
    splits = {"id": trained_on}
    for name, arguments in settings.splits.items():
        other = replace(settings, arguments=settings.arguments | arguments, select=0)
        splits[name] = compile_custom(other).split
        ours, theirs = (_interface(splits[split].simulator) for split in ("id", name))
        if ours != theirs:
            raise QpwmError(
                f"A model trained on {settings.source} could not play its split '{name}': that has "
                f"{theirs}, where the task has {ours}. Give arguments that keep these the same."
            )
    return Splits(splits)


def _interface(simulator: Simulator) -> str:
    """Describe the actions, observations and success flag, which a task's splits must share."""
    judged = simulator.succeeded(simulator.reset(0, np.arange(1))) is not None
    return (
        f"{simulator.n_actions} actions, observations of {simulator.observations.shape[1]} numbers "
        f"and {'a' if judged else 'no'} success flag"
    )


def _compile_finite(tables: CustomTabular, probes: np.ndarray, settings: TaskSettings) -> Compiled:
    """Compile a finite task from its tables, with control tests or ordinary ones.

    `probes` [probes, S] gives the state that each probe leaves.
    """
    bank = tables.observations
    how = f"{tables.n_states:,} states and {len(bank):,} observations as tables, with "
    tests: CodedWalks | None
    if settings.tests == "control" and not settings.select:
        if not (tests := control_tests(tables, probes, settings.test_steps)):
            raise QpwmError(
                f"No history of {shown_name(settings.source)} says anything about the best way "
                "to act, so there is nothing to score. Check its rewards, or use ordinary tests, "
                "which see observations alone."
            )
        how += f"{len(tests.weights)} control tests"
    else:
        count = POOL if settings.select else N_TESTS
        family = walks(tables.n_actions, len(probes), settings.test_steps, count)
        tests = coded(family, probes, len(bank))
        if settings.select:
            tests = tests.take(_selected_tests(tables, tests, settings.select))
            how += f"{len(tests.lengths)} selected of "
        how += f"{len(family.lengths)} ordinary tests"
    task = CustomTabularTask(
        tables,
        tests,
        np.full((1, *tables.reward.shape), 1 / tables.n_actions),
        _features(bank),
        _categorical_target(tables.hidden[:, 0].astype(int) % _CATEGORIES),
        *_episode_counts(settings),
    )
    split = CustomTabularSplit(tables, tables, task.experts, _NO_TARGETS, None)
    return Compiled(task, split, how)


def _features(bank: np.ndarray) -> str:
    """Choose how a model takes a finite task's observations in. Small numbers need no scaling."""
    wide = bank.shape[1] > _WIDE
    if np.abs(bank).max() <= 1 and (not wide or bank.sum(1).max() <= 1):
        return "raw"
    return "pixels" if wide else "standardised"


def _compile_sampled(found: Checked, settings: TaskSettings, how: str, stages: Stages) -> Compiled:
    """Compile an environment that is not finite, with control tests or ordinary ones."""
    env, simulator = found.env, _sampled_simulator(found, settings)
    tests: SampledTests
    if settings.tests == "control":
        tests = contests_for(simulator, found, stages)
    else:
        family = walks(len(held_actions(simulator)), len(env.probes), settings.test_steps, N_TESTS)
        tests = Projections(**vars(family))
    task = SampledTask(
        simulator,
        tests,
        np.full((1, len(env.actions)), 1 / len(env.actions)),
        "pixels" if len(simulator.mean) > _WIDE else "standardised",
        _categorical_target(np.arange(len(simulator.prototypes))),
        *_episode_counts(settings),
    )
    return Compiled(task, SampledSplit(simulator, simulator, task.experts, _NO_TARGETS, None), how)


def _sampled_simulator(found: Checked, settings: TaskSettings) -> Sampled:
    """Make the simulator of a task that is not finite, scaled on the episodes of its check."""
    env, steps = found.env, [step for episode in found.played for step in episode]
    frames = np.array([step.observation for step in steps])
    running = [step for step in steps if not step.ended]
    described = []
    for chosen in np.random.default_rng(0).permutation(len(running))[:_PROTOTYPES]:
        env.restore(env.copy(running[chosen].state))
        described.append(env.numbers())
    size = max(1, *map(len, described))
    numbers = np.array([resized(state, size) for state in described])
    scales = np.where(np.ptp(numbers, axis=0) > 0, numbers.std(0), np.inf)
    simulator = Sampled(
        settings.source,
        json.dumps(settings.arguments),
        found.horizon,
        env.actions.names,
        env.actions.bounds,
        env.has_success,
        reward_unit=max(abs(step.reward) for step in steps) or 1.0,
        bandwidth=settings.bandwidth if (frames % 1).any() else 0.0,
        observations=frames[:0],
        mean=frames.mean(0, float),
        spread=np.where(np.ptp(frames, axis=0) > 0, frames.std(0, float), 1),
        scales=scales,
        prototypes=numbers / scales,
    )
    session.cache_clear()  # its source may have been edited
    simulator.session.env, simulator.session.check_again = env, found.again
    return simulator


def _selected_tests(tables: CustomTabular, pool: CodedWalks, count: int) -> list[int]:
    """Choose at most `count` tests of the pool that best tell apart beliefs of different value."""
    solution = solve_tables(tables)
    if (n := len(solution.known)) == 1:
        return [0]
    beliefs, pairs = solution.known.beliefs, sample_pairs(n, _SELECTION_PAIRS, 0)
    distances = distances_by_test(
        (beliefs @ responses for responses in pool.state_responses(tables)), pairs
    )
    values = solution.action_values(beliefs)
    gaps = scaled_gaps(values, solution.error(values), pairs)
    chosen = select_tests(distances, gaps, count)
    # The miss rate counts large gaps alone. Any room left goes to pairs that would be merged.
    telling = distances[:, gaps > 0] >= ALIKE
    while len(chosen) < count and (gains := telling[:, ~telling[chosen].any(0)].sum(1)).any():
        chosen.append(int(gains.argmax()))
    return chosen


def _categorical_target(of_state: np.ndarray) -> BeliefTarget:
    """Make a belief target that is a category, from the category of each state."""
    return BeliefTarget(np.c_[: of_state.max() + 1].astype(np.float32), of_state, "categorical")


def _episode_counts(settings: TaskSettings) -> tuple[int, int]:
    """Give the numbers of training and validation episodes."""
    return settings.episodes, max(1, settings.episodes // 10)

"""Compile a task, get its histories, and test them: the workflow's data stages, in memory."""

import json
import os
import warnings
from collections.abc import Iterable, Mapping
from contextlib import ExitStack, suppress
from dataclasses import asdict
from functools import partial
from numbers import Real
from os import PathLike
from typing import Any, Literal

import numpy as np

from qpwm.collecting.cache import cache_path, cached
from qpwm.collecting.episodes import MAX_COUNT, check_followed, logged_histories, played_histories
from qpwm.collecting.histories import Histories, export_arrays, own_arrays
from qpwm.collecting.progress import Bar
from qpwm.collecting.subject import Subject
from qpwm.envs import ENVS
from qpwm.errors import QpwmError, check_whole, nearest
from qpwm.streams import stream
from qpwm.tasks.calibration import ALIKE
from qpwm.tasks.distributions import Categoricals
from qpwm.tasks.episodes import PackedHistories
from qpwm.tasks.gym.sources import lent
from qpwm.tasks.responses.pairing import training_pairs, with_matrix
from qpwm.tasks.settings import ResponseSettings, TaskSettings
from qpwm.tasks.trust import REPEATED, calibration_warnings, check_beliefs, reliable_settings

COUNT = 500
_GROUPS = 20
_TRIAL = 20  # histories that are filtered first, so that a filter which fails does so early


def collect(
    task: Any,
    count: int | None = None,
    policy: Any = None,
    seed: int = 0,
    *,
    episodes: Iterable[Any] | None = None,
    horizon: int | None = None,
    arguments: Mapping[str, Any] | None = None,
    tests: Literal["control", "ordinary"] = "control",
    particles: int = 64,
    rollouts: int = 64,
    bandwidth: float = TaskSettings.bandwidth,
    cache: bool = True,
    progress: bool = True,
) -> Histories:
    """Play a task, and measure the test distance between every two of its histories.

    A history is one episode, cut at a random step before its end. An environment that you pass is
    reset and stepped, and its generator is replaced, so make another for your own use.

    Args:
        task: A built-in name; a Gymnasium id, environment, class or factory; `file.py:Name`; or
            the path of a .pomdp file.
        count: How many histories, 500 by default. With `episodes`, each log is one history,
            unless you give a count to cut from them.
        policy: Plays in place of random actions. It is a function of an observation, or a class
            or object with `act`; either may take `rng`. Each episode gets a new instance of a
            class, or a call of an object's `reset()`.
        seed: Use another for the histories that you train on.
        episodes: Your logs, in place of play: a Minari dataset, or `(observations, actions)`
            pairs with one more observation than actions. A dict or an object with those names
            will do, and may add `terminations`. A pandas Series must have a rising index.
        horizon: The longest history. By default it is the environment's own time limit; or, if it
            has none, its longest episode; and 50 if episodes do not end, or are shorter, and for
            classic control. It is never beyond the limit. Tests look at least so far ahead.
        arguments: Keywords for an id, a class or a factory.
        tests: "control" tests see rewards. "ordinary" ones see observations alone.
        particles: Of the filter, for a task that is not finite.
        rollouts: Per history, for such a task. If that is too few for reliable distances, up
            to 16 times as many are taken.
        bandwidth: Of that filter's kernel, in standard deviations of an observation.
        cache: Keep random histories of an installed task in the user's cache folder, or in
            `QPWM_CACHE`. Those files may be deleted at any time. Your own code can change unseen,
            so it is never cached: use `save`.
        progress: Show a progress bar.

    Raises:
        QpwmError: The task cannot be used, or cannot produce one of the logs, or its test
            distances would be wrong.

    Warns:
        UserWarning: For each of the result's `warnings`.

    >>> histories = collect("gridworld", count=50, cache=False, progress=False)
    >>> len(histories), histories.distances([0, 1]).shape
    (50, (2, 2))
    """
    check_whole("seed", seed, 0)
    check_whole("particles", particles, 1, 1_000_000)
    check_whole("rollouts", rollouts, 1, 10_000)
    if count is not None:
        check_whole("count", count, 2)
    if horizon is not None:
        check_whole("horizon", horizon, 1)
    if (count or 0) > MAX_COUNT or (horizon or 0) > 1000:
        raise QpwmError(f"count can be at most {MAX_COUNT:,}, and horizon at most 1,000.")
    if not isinstance(bandwidth, Real) or not 0 < float(bandwidth) < np.inf:
        raise QpwmError(f"bandwidth must be a positive number, not {bandwidth!r}.")
    if tests not in ("control", "ordinary"):
        raise QpwmError(
            f"tests cannot be {tests!r}. {nearest(str(tests), ['control', 'ordinary'])}"
        )
    if policy is not None and episodes is not None:
        raise QpwmError("Give a policy to play episodes, or episodes that were played; not both.")

    sizes = {
        "count": count,
        "horizon": horizon,
        "tests": tests,
        "particles": particles,
        "rollouts": rollouts,
        "bandwidth": float(bandwidth),
    }
    with ExitStack() as stack:
        named = isinstance(task, str | PathLike)
        source = os.fspath(task) if named else stack.enter_context(lent(_makeable(task)))
        bar = stack.enter_context(Bar(progress))
        subject = Subject(
            source, dict(arguments or {}), horizon, tests, float(bandwidth), bar.stages
        )
        bar.name, played = subject.name, policy is None and episodes is None
        path = (
            cache_path(subject, sizes | {"seed": int(seed)}) if cache and named and played else None
        )
        if (export := cached(path) if path else None) is None:
            key = stream(seed, "collect")
            if episodes is not None:
                histories, sources = logged_histories(subject, episodes, count, key)
            else:
                histories, sources = played_histories(subject, policy, count or COUNT, key), None
            made_by = {
                "domain": subject.name,
                "data_seed": int(seed),
                "collected": json.loads(json.dumps(sizes, default=int)),
            }
            export = _tested(subject, histories, sources, made_by, bar)
            if path:
                with suppress(QpwmError):  # a full or read-only cache must not lose the result
                    export.save(path)
    for warning in export.warnings:
        warnings.warn(warning, stacklevel=2)
    return export


def _makeable(task: Any) -> Any:
    if not callable(task) and not hasattr(task, "unwrapped"):
        raise QpwmError(
            "task must be a name, an id, a path, a Gymnasium environment or what makes one, "
            f"not a {type(task).__name__}."
        )
    if hasattr(task, "num_envs"):
        raise QpwmError("task is a vector of environments. Give one of them, or its id.")
    return task


def _tested(
    subject: Subject,
    histories: PackedHistories,
    sources: np.ndarray | None,
    made_by: dict[str, Any],
    bar: Bar,
) -> Histories:
    """Work out the histories' beliefs and responses, and check that those can be trusted."""
    task, sizes, seed = subject.task, made_by["collected"], made_by["data_seed"]
    build = ResponseSettings(rollouts=sizes["rollouts"], pseudocount=0, exact=True)
    particles = 0 if subject.source in ENVS or task.always_exact else sizes["particles"]
    made_by = made_by | {"histories": {"heldout": len(histories)}}
    made_by |= {"beliefs": {"particles": particles}} if particles else {}

    def filtered(some: PackedHistories, key: int) -> Categoricals:
        progress = partial(bar.stages, "filtering")
        return task.posteriors(some, particles, stream(key, "particles"), progress=progress)

    key = stream(seed, "tests")
    if particles and sources is None and len(histories) > 2 * _TRIAL:
        trial = _first(histories, _TRIAL)
        check_beliefs(task, trial, filtered(trial, key))
    posteriors, more = filtered(histories, key), {}
    if sources is not None:
        histories, posteriors = task.running(histories, posteriors)
        check_followed(task, histories, posteriors, sources)
        more["sources"] = sources
    if particles:
        check_beliefs(task, histories, posteriors)
    if particles or task.tests.outcome_values is None:  # or else they are exact
        repeated = filtered(_first(histories, REPEATED), stream(seed, "again"))
        bar.start("checking its estimates", 1)
        twice = posteriors.take(slice(len(repeated))), repeated
        build, r = reliable_settings(task, twice, build, stream(key, "responses"))
        more["reliability"] = np.array(r)
    bar.start("testing", len(histories))
    profiles = task.profiles(posteriors, build, stream(key, "responses"), bar.advance)
    made_by["responses"] = asdict(build)
    bar.start("checking the tests", 1)
    doubts = [*subject.warnings, *calibration_warnings(task, made_by)]
    pairs = training_pairs(profiles, _GROUPS, stream(seed, "pairs", "train"))
    pairs = with_matrix(pairs, profiles, "An export")
    if pairs.distances.max() < ALIKE:
        raise QpwmError(
            f"The tests of {subject.name} tell none of these histories apart, so there is nothing "
            "to score. Either no history says anything about what pays, or these are too few or "
            "too short."
        )
    arrays = export_arrays(task, histories, profiles, pairs, posteriors, doubts)
    if subject.source not in ENVS:
        own = subject.conventions
        arrays |= own_arrays(list(map(own.own_observation, arrays["frames"])), own.own_actions)
    return Histories(arrays | more, made_by)


def _first(histories: PackedHistories, count: int) -> PackedHistories:
    rows = np.arange(min(len(histories), count))
    return histories.prefixes(rows, histories.lengths[rows])

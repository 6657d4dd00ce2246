"""Compile a task, get its histories, and test them: the workflow's data stages, in memory."""

import json
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, suppress
from dataclasses import asdict
from numbers import Real
from os import PathLike
from typing import Any, Literal

import numpy as np
from scipy.spatial.distance import pdist
from tqdm import tqdm

from qpwm.collecting.cache import cache_path, cached
from qpwm.collecting.histories import MAX_COUNT, logged_histories, named_losses, played_histories
from qpwm.collecting.subject import Subject
from qpwm.config.settings import ResponseSettings, TaskSettings
from qpwm.envs import ENVS
from qpwm.errors import QpwmError, check_whole, nearest
from qpwm.io.exports import Export, export_arrays, own_arrays
from qpwm.metrics.correlation import pearson
from qpwm.streams import stream
from qpwm.tasks.adapters.sources import lent
from qpwm.tasks.distributions import Categoricals
from qpwm.tasks.episodes import Histories
from qpwm.tasks.responses.pairing import training_pairs, with_matrix
from qpwm.tasks.responses.profiles import Profiles
from qpwm.tasks.task import Task
from qpwm.tasks.trust import calibration_warnings, filter_warnings

COUNT = 500
_GROUPS = 20
_REPEATED = 100  # histories whose test distances are estimated a second time
_RELIABLE = 0.9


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
) -> Export:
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
        horizon: The longest episode, and how far the tests look. It is 50 by default, or 110 for
            POPGym's cards, and never beyond the environment's own limit.
        arguments: Keywords for an id, a class or a factory.
        tests: "control" tests see rewards. "ordinary" ones see observations alone.
        particles: Of the filter, for a task that is not finite.
        rollouts: Per history, for such a task.
        bandwidth: Of that filter's kernel, in standard deviations of an observation.
        cache: Keep random histories of an installed task in the user's cache folder, or in
            `QPWM_CACHE`. Those files may be deleted at any time. Your own code can change unseen,
            so it is never cached: use `save`.
        progress: Show a progress bar.

    Raises:
        QpwmError: The task cannot be used, or cannot produce one of the logs.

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
        subject = Subject(source, dict(arguments or {}), horizon, tests, float(bandwidth))
        played = policy is None and episodes is None
        path = (
            cache_path(subject, sizes | {"seed": int(seed)}) if cache and named and played else None
        )
        if path and (found := cached(path)):
            return found
        bar = stack.enter_context(
            tqdm(
                total=1,
                desc=f"{subject.name}: compiling",
                disable=not progress,
                leave=False,
                bar_format="{desc} {percentage:3.0f}%|{bar}| {elapsed}",
            )
        )
        compiled, key = subject.task, stream(seed, "collect")
        if episodes is not None:
            histories, sources = logged_histories(subject, episodes, count, key)
        else:
            histories, sources = played_histories(subject, policy, count or COUNT, key), None
        made_by = {
            "domain": subject.name,
            "data_seed": int(seed),
            "collected": json.loads(json.dumps(sizes, default=int)),
        }
        export = _tested(subject, compiled, histories, sources, made_by, bar)
    if path:
        with suppress(QpwmError):  # a full or read-only cache must not lose the result
            export.save(path)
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
    task: Task,
    histories: Histories,
    sources: np.ndarray | None,
    made_by: dict[str, Any],
    bar: tqdm,
) -> Export:
    sizes, seed = made_by["collected"], made_by["data_seed"]
    build = ResponseSettings(rollouts=sizes["rollouts"], pseudocount=0, exact=True)
    particles = 0 if subject.source in ENVS or task.always_exact else sizes["particles"]
    made_by = made_by | {"responses": asdict(build), "histories": {"heldout": len(histories)}}
    made_by |= {"beliefs": {"particles": particles}} if particles else {}

    def stage(name: str, total: int) -> None:
        bar.set_description_str(f"{subject.name}: {name}", refresh=False)
        bar.reset(total)

    def counted(rows: range) -> Iterator[int]:
        for row in rows:
            yield row
            bar.update()

    def estimated(
        some: Histories, key: int, doing: str
    ) -> tuple[Histories, Categoricals, Profiles]:
        stage(doing, len(some) * (1 + bool(particles)))
        posteriors = task.posteriors(some, particles, stream(key, "particles"), progress=counted)
        if sources is not None and some is histories:
            some, posteriors = task.running(some, posteriors)
            warnings.extend(named_losses(task, posteriors, sources))
        profiles = task.profiles(posteriors, build, stream(key, "responses"), bar.update)
        return some, posteriors, profiles

    warnings: list[str] = []
    histories, posteriors, profiles = estimated(histories, stream(seed, "tests"), "testing")
    warnings[:0] = filter_warnings(task, histories, posteriors, made_by)
    if particles and (doubt := task.check_filter(histories, posteriors).note):
        warnings.append(doubt)
    more = {} if sources is None else {"sources": sources}
    if particles or profiles.scalar:
        rows = np.arange(min(len(histories), _REPEATED))
        some = histories.prefixes(rows, histories.lengths[rows])
        again = estimated(some, stream(seed, "again"), "testing again")[2]
        first, second = (pdist(one.vectors(rows), "cityblock") for one in (profiles, again))
        more["reliability"] = np.array(
            r := 1.0 if np.allclose(first, second) else float(pearson(first, second))
        )
        if not r >= _RELIABLE:
            warnings.append(
                f"The test distances are unreliable: a second estimate has r = {r:.2f} with them, "
                "so part of any IQD is their noise. Raise rollouts and particles."
            )
    stage("checking the tests", 1)
    warnings += calibration_warnings(task, made_by)
    pairs = training_pairs(profiles, _GROUPS, stream(seed, "pairs", "train"))
    pairs = with_matrix(pairs, profiles, "An export")
    if not pairs.distances.any():
        raise QpwmError(
            f"The tests of {subject.name} tell none of these histories apart, so there is no "
            "geometry to measure. Give more or longer histories."
        )
    arrays = export_arrays(task, histories, profiles, pairs, posteriors, warnings)
    if subject.source not in ENVS:
        own = subject.conventions
        arrays |= own_arrays(list(map(own.own_observation, arrays["frames"])), own.own_actions)
    return Export(arrays | more, made_by)

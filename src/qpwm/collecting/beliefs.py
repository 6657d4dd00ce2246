"""Collect histories with beliefs and test distances: the workflow's data stages, in memory."""

from dataclasses import asdict
from functools import partial
from typing import Any, cast

import numpy as np

from qpwm.collecting.arrays import export_arrays, own_arrays
from qpwm.collecting.expected import expected_arrays
from qpwm.collecting.forking import forked_logs, forked_play
from qpwm.collecting.forks.checked_copy import CheckedCopy
from qpwm.collecting.forks.crew import Crew
from qpwm.collecting.forks.player import Player
from qpwm.collecting.histories import Histories
from qpwm.collecting.logs import Logged, check_followed, logged_histories
from qpwm.collecting.progress import Bar
from qpwm.collecting.requested import RequestedTask
from qpwm.collecting.simulating import played_episodes, simulated_histories
from qpwm.envs import ENVS
from qpwm.errors import QpwmError
from qpwm.streams import stream
from qpwm.tasks.calibration import ALIKE
from qpwm.tasks.distributions import Categoricals
from qpwm.tasks.episodes import PackedHistories, no_actions, ragged
from qpwm.tasks.responses.pairing import training_pairs, with_matrix
from qpwm.tasks.sampled.simulator import Sampled
from qpwm.tasks.settings import ResponseSettings
from qpwm.tasks.trust import REPEATED, calibration_warnings, check_beliefs, reliable_settings

COUNT = 500
_GROUPS = 20  # of histories with similar responses, from which `PairSampler` draws
_TRIAL = 20  # histories that are filtered first, so that a filter which fails does so early
_POLICY_EPISODES = 100  # in which a policy may show a reward that the tests miss

Arrays = dict[str, np.ndarray]


def with_beliefs(
    requested: RequestedTask,
    policy: Any,
    logs: list[Logged] | None,
    made_by: dict[str, Any],
    bar: Bar,
) -> Histories:
    """Collect histories with beliefs, test distances and returns, or refuse the task."""
    task, sizes, key = requested.task, made_by["collected"], stream(made_by["data_seed"], "collect")
    count, sources = sizes["count"] or COUNT, None
    histories: PackedHistories
    finite = len(task.simulator.observations) > 0
    if logs is not None:
        histories, sources = logged_histories(requested, logs, sizes["count"], key)
        extras: Arrays = {"sources": sources, "episodes": sources}
    elif requested.is_tables or finite or requested.tests == "ordinary":
        histories, rewards, episodes = simulated_histories(requested, policy, count, key)
        extras = {"rewards": rewards, "episodes": episodes}
    else:
        if policy is not None:
            played_episodes(requested, policy, min(count, _POLICY_EPISODES), key)
        horizon = task.simulator.horizon
        crew = Crew(Player(requested.name, CheckedCopy(cast(Sampled, task.simulator))))
        forked = forked_play(crew, policy, count, sizes["steps"], horizon, key, bar)
        histories = _packed(requested, forked.steps)
        extras = forked.decisions | {"rewards": forked.steps["rewards"]}
    histories, posteriors, arrays, made_by = _tested(requested, histories, sources, made_by, bar)
    if finite:
        extras |= expected_arrays(
            task.tables("Exact returns"), histories, posteriors, extras["episodes"]
        )
    if logs is not None:
        extras |= _of_logs(requested, logs, histories, extras, key, bar)
    if requested.source not in ENVS:
        conventions = requested.conventions
        observations = list(map(conventions.native_observation, arrays["frames"]))
        arrays |= own_arrays(observations, conventions.native_actions)
    return Histories(arrays | extras, made_by)


def _packed(requested: RequestedTask, steps: Arrays) -> PackedHistories:
    """Turn the arrays of forked histories into what the filter reads."""
    at, lengths = ragged(steps["lengths"]), steps["lengths"]
    actions = steps["actions"][at]
    if size := requested.action_size:
        ours = np.array(list(map(requested.player.actions.ours, steps["action_vectors"])))
        actions = np.where(actions[:, None] >= 0, ours[actions], no_actions(1, size))
    frames = steps["frames"].astype(np.promote_types(steps["frames"].dtype, np.float32))
    return PackedHistories(np.cumsum([0, *lengths]), frames[steps["seen"][at]], actions)


def _of_logs(
    requested: RequestedTask,
    logs: list[Logged],
    histories: PackedHistories,
    known: Arrays,
    key: int,
    bar: Bar,
) -> Arrays:
    """Give what else logs allow: forks if they have seeds, and else any rewards that they hold."""
    sources, lengths = known["sources"], histories.lengths
    if not requested.is_tables and all(log.seed is not None for log in logs):
        steps, decisions = forked_logs(requested, logs, sources, lengths, key, bar)
        decisions["returns"][steps["lengths"] < lengths] = np.nan  # no choice follows their end
        rewards = np.pad(steps["rewards"], ((0, 0), (0, lengths.max() - steps["lengths"].max())))
        return {"rewards": rewards} | ({} if "returns" in known else decisions)
    logged = [log.rewards for log in logs if log.rewards is not None]
    if len(logged) < len(logs):
        return {}
    rewards = np.zeros((len(lengths), lengths.max()), np.float32)
    for row, source, length in zip(rewards, sources, lengths, strict=True):
        row[:length] = logged[source][:length]
    return {"rewards": rewards}


def _tested(
    requested: RequestedTask,
    histories: PackedHistories,
    sources: np.ndarray | None,
    made_by: dict[str, Any],
    bar: Bar,
) -> tuple[PackedHistories, Categoricals, Arrays, dict[str, Any]]:
    """Work out the histories' beliefs and responses, and check that those can be trusted.

    It gives the histories, less any logged step that ended an episode; their beliefs; the arrays
    of their export; and `made_by`, with the settings that were used.
    """
    task, sizes, seed = requested.task, made_by["collected"], made_by["data_seed"]
    build = ResponseSettings(rollouts=sizes["rollouts"], pseudocount=0, exact=True)
    particles = 0 if requested.source in ENVS or task.always_exact else sizes["particles"]
    made_by = made_by | {"histories": {"heldout": len(histories)}}
    made_by |= {"beliefs": {"particles": particles}} if particles else {}

    def filtered(chosen: PackedHistories, key: int) -> Categoricals:
        progress = partial(bar.stages, "filtering")
        return task.posteriors(chosen, particles, stream(key, "particles"), progress=progress)

    key = stream(seed, "tests")
    if particles and sources is None and len(histories) > 2 * _TRIAL:
        trial = _first(histories, _TRIAL)
        check_beliefs(task, trial, filtered(trial, key))
    posteriors, more = filtered(histories, key), {}
    if sources is not None:
        histories, posteriors = task.running(histories, posteriors)
        check_followed(task, histories, posteriors, sources)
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
    doubts = [*requested.warnings, *calibration_warnings(task, made_by)]
    pairs = training_pairs(profiles, _GROUPS, stream(seed, "pairs", "train"))
    pairs = with_matrix(pairs, profiles, "An export")
    if pairs.distances.max() < ALIKE:
        raise QpwmError(
            f"The tests of {requested.name} tell none of these histories apart, so there is "
            "nothing to score. Either no history says anything about what pays, or these are too "
            "few or too short."
        )
    arrays = export_arrays(task, histories, profiles, pairs, posteriors, doubts)
    return histories, posteriors, arrays | more, made_by


def _first(histories: PackedHistories, count: int) -> PackedHistories:
    """Give the first `count` histories, or all if there are fewer."""
    rows = np.arange(min(len(histories), count))
    return histories.prefixes(rows, histories.lengths[rows])

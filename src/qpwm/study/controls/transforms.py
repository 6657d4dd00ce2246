"""The transforms that a condition's `targets` and `sampler` name (section 7.3, appendix G)."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from qpwm.errors import QpwmError
from qpwm.storage.files import Provenance
from qpwm.streams import stream
from qpwm.study.agent.objectives.objective import Supervision
from qpwm.study.config.settings import Condition
from qpwm.tasks.episodes import Origins
from qpwm.tasks.responses.pairs import MAX_CLASSES, RootedPairs, TrainingPairs, equal_shares
from qpwm.tasks.responses.profiles import RETURN_LEVELS, Profiles
from qpwm.tasks.settings import ResponseSettings
from qpwm.tasks.task import REACTIVE, BeliefTarget, Task

CORRUPTED_SHARE = 0.2


class Sources(NamedTuple):
    task: Task
    made_by: Provenance  # of the training pairs
    origins: Callable[[], Origins]  # the true states, which only `realised` may open


def transformed(condition: Condition, plain: Supervision, sources: Sources) -> Supervision:
    s = TRANSFORMS[condition.targets](plain, sources)
    if condition.sampler == "uniform":
        return replace(s, pairs=replace(s.pairs, groups=np.zeros_like(s.pairs.groups)))
    return s


def _categorical(s: Supervision, _: Sources) -> Supervision:
    """Each coordinate of the hidden variable as a category of its own."""
    factors = [np.unique(column, return_inverse=True)[1] for column in s.belief_target.values.T]
    values = np.column_stack(factors).astype(np.float32)
    return replace(s, belief_target=BeliefTarget(values, s.belief_target.of_state, "categorical"))


def _realised(s: Supervision, sources: Sources) -> Supervision:
    states = sources.task.state_numbers(sources.origins().states[: len(s.histories)])
    return replace(s, beliefs=np.eye(s.beliefs.shape[1])[s.belief_target.of_state[states]])


def _family_balanced(s: Supervision, sources: Sources) -> Supervision:
    """A family is one probe with its fixed sequences, or with its heuristics."""
    tests = sources.task.tests
    kinds = 2 * tests.probe_numbers + (tests.actions[:, 0] == REACTIVE)
    _, family = np.unique(kinds, return_inverse=True)
    return _with(replace(s.profiles, weights=equal_shares(family)), s, sources)


def _probe_removed(s: Supervision, sources: Sources) -> Supervision:
    kept = ~sources.task.tests.probed
    responses, weights = s.profiles.responses[:, kept], s.profiles.weights[kept]
    profiles = Profiles(responses, weights / weights.sum(), s.profiles.smoothing)
    if profiles.alike:
        raise QpwmError(
            "Without its probes, this domain's tests tell no two histories apart. "
            "Run `targets: probe-removed` on a domain whose no-op tests see something."
        )
    return _with(profiles, s, sources)


def _corrupted(s: Supervision, sources: Sources) -> Supervision:
    """Each rollout's outcome is replaced, independently, by a uniform one."""
    rng = np.random.default_rng(stream(sources.made_by["data_seed"], "corruption"))
    responses, build = s.profiles.responses.copy(), sources.made_by["responses"]
    n, uniform = build["rollouts"], np.full(responses.shape[2] - 1, 1 / (responses.shape[2] - 1))
    exact = build["exact"] or sources.task.always_exact
    for own in responses:
        if s.profiles.scalar:
            hit = rng.random(own.shape) < CORRUPTED_SHARE
            own[hit] = rng.integers(RETURN_LEVELS + 1, size=hit.sum())
            own.sort()
        elif exact:  # the limit of many rollouts
            own[:] = (1 - CORRUPTED_SHARE) * own + CORRUPTED_SHARE * np.append(uniform, 0)
        else:
            counts = rng.binomial(np.rint(n * own).astype(int), 1 - CORRUPTED_SHARE)
            counts[:, :-1] += rng.multinomial(n - counts.sum(1), uniform)
            own[:] = counts / n
    return _with(replace(s.profiles, responses=responses), s, sources)


def _spurious(equal_energy: bool, s: Supervision, sources: Sources) -> Supervision:
    """d_append or d_eq. The sampler stays that of the true responses."""
    from qpwm.study.controls.spurious import KEPT, Statistics, scaled, select_coordinates
    from qpwm.tasks.responses.pairing import all_distances, check_matrix, with_matrix

    check_matrix(len(s.profiles), control := "A condition with spurious targets")
    values = sources.task.action_values(s.histories).values
    statistics = Statistics(s.profiles, sources.made_by["data_seed"], "train")
    chosen = select_coordinates(statistics, values)
    mixed = all_distances(scaled(statistics[chosen.which]))  # nu, until the loop below
    classes, groups = s.pairs.classes, s.pairs.groups
    true = with_matrix(s.pairs, s.profiles, control).distances
    if equal_energy:
        chances = equal_shares(groups)
        ratio = _energy(true, np.bincount(classes, chances)) / _energy(mixed, chances)
        of_true, of_spurious = 1 / 2, ratio**0.5 / 2
    else:
        of_spurious = KEPT / (KEPT + len(s.profiles.weights))
        of_true = 1 - of_spurious
    for row, own in zip(mixed, classes, strict=True):
        row[:] = of_true * true[own, classes] + of_spurious * row
    return replace(s, pairs=TrainingPairs(np.arange(len(mixed)), mixed, groups))


def _square_root(s: Supervision, _: Sources) -> Supervision:
    if not s.pairs.has_matrix:
        return replace(s, pairs=RootedPairs(**vars(s.pairs)))
    return replace(s, pairs=replace(s.pairs, distances=np.sqrt(s.pairs.distances)))


def _control(s: Supervision, sources: Sources) -> Supervision:
    """Ours: with tests that see rewards."""
    from qpwm.study.controls.value_tests import with_control_tests

    task = with_control_tests(sources.task)
    exact = ResponseSettings(**sources.made_by["responses"] | {"exact": True})
    return _with(task.profiles(task.posteriors(s.histories), exact, 0), s, sources)


def _with(profiles: Profiles, s: Supervision, sources: Sources) -> Supervision:
    """Other profiles, with the distances and groups that follow from them."""
    from qpwm.tasks.responses.pairing import training_pairs  # scikit-learn takes a second to import

    key = stream(sources.made_by["data_seed"], "pairs", "train")
    # A matrix where the stored pairs have one, so that a checkpoint on older data still resumes.
    most_classes = MAX_CLASSES if s.pairs.has_matrix and len(profiles) <= MAX_CLASSES else None
    pairs = training_pairs(profiles, sources.made_by["pair_groups"], key, most_classes)
    return replace(s, profiles=profiles, pairs=pairs)


def _energy(distances: np.ndarray, chances: np.ndarray) -> float:
    """The mean squared distance of two independent draws."""
    return float(chances @ [np.square(row) @ chances for row in distances])


TRANSFORMS: dict[str, Callable[[Supervision, Sources], Supervision]] = {
    "plain": lambda s, _: s,
    "categorical": _categorical,
    "realised": _realised,
    "family-balanced": _family_balanced,
    "probe-removed": _probe_removed,
    "corrupted": _corrupted,
    "spurious": partial(_spurious, False),
    "spurious-equal-energy": partial(_spurious, True),
    "square-root": _square_root,
    "control": _control,
}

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
    """What a transform may read besides the plain targets."""

    task: Task
    made_by: Provenance  # of the training pairs
    origins: Callable[[], Origins]  # the true states, which only `realised` may open


def transformed(condition: Condition, plain: Supervision, sources: Sources) -> Supervision:
    """Give the targets that a condition trains on: the plain ones, transformed as it says."""
    targets = TRANSFORMS[condition.targets](plain, sources)
    if condition.sampler == "uniform":
        one_group = np.zeros_like(targets.pairs.groups)
        return replace(targets, pairs=replace(targets.pairs, groups=one_group))
    return targets


def _categorical(targets: Supervision, _: Sources) -> Supervision:
    """Make BD-S's target categorical, with a factor for each coordinate of the hidden variable."""
    plain = targets.belief_target
    factors = [np.unique(column, return_inverse=True)[1] for column in plain.values.T]
    values = np.column_stack(factors).astype(np.float32)
    return replace(targets, belief_target=BeliefTarget(values, plain.of_state, "categorical"))


def _realised(targets: Supervision, sources: Sources) -> Supervision:
    """Replace each history's belief by certainty of the state that really produced it."""
    states = sources.task.state_numbers(sources.origins().states[: len(targets.histories)])
    certain = np.eye(targets.beliefs.shape[1])[targets.belief_target.of_state[states]]
    return replace(targets, beliefs=certain)


def _family_balanced(targets: Supervision, sources: Sources) -> Supervision:
    """Reweigh the tests so that each family weighs the same.

    A family is one probe with its fixed sequences, or with its heuristics.
    """
    tests = sources.task.tests
    kinds = 2 * tests.probe_numbers + (tests.actions[:, 0] == REACTIVE)
    _, family = np.unique(kinds, return_inverse=True)
    return _with_profiles(replace(targets.profiles, weights=equal_shares(family)), targets, sources)


def _probe_removed(targets: Supervision, sources: Sources) -> Supervision:
    """Drop the tests that intervene with a probe. Raises QpwmError if the rest see nothing."""
    kept = ~sources.task.tests.probed
    responses, weights = targets.profiles.responses[:, kept], targets.profiles.weights[kept]
    profiles = Profiles(responses, weights / weights.sum(), targets.profiles.smoothing)
    if profiles.alike:
        raise QpwmError(
            "Without its probes, this domain's tests tell no two histories apart. "
            "Run `targets: probe-removed` on a domain whose no-op tests see something."
        )
    return _with_profiles(profiles, targets, sources)


def _corrupted(targets: Supervision, sources: Sources) -> Supervision:
    """Replace a fifth of the rollouts' outcomes, each independently, by a uniform one."""
    rng = np.random.default_rng(stream(sources.made_by["data_seed"], "corruption"))
    responses, build = targets.profiles.responses.copy(), sources.made_by["responses"]
    rollouts, n_outcomes = build["rollouts"], responses.shape[2] - 1
    uniform = np.full(n_outcomes, 1 / n_outcomes)
    exact = build["exact"] or sources.task.always_exact
    for response in responses:
        if targets.profiles.scalar:
            hit = rng.random(response.shape) < CORRUPTED_SHARE
            response[hit] = rng.integers(RETURN_LEVELS + 1, size=hit.sum())
            response.sort()
        elif exact:  # the limit of many rollouts
            response[:] = (1 - CORRUPTED_SHARE) * response + CORRUPTED_SHARE * np.append(uniform, 0)
        else:
            counts = rng.binomial(np.rint(rollouts * response).astype(int), 1 - CORRUPTED_SHARE)
            counts[:, :-1] += rng.multinomial(rollouts - counts.sum(1), uniform)
            response[:] = counts / rollouts
    return _with_profiles(replace(targets.profiles, responses=responses), targets, sources)


def _spurious(targets: Supervision, sources: Sources, equal_energy: bool) -> Supervision:
    """Mix a distance between spurious coordinates into the test distances.

    This is the paper's d_append or, with `equal_energy`, its d_eq. The sampler stays that of the
    true responses.
    """
    from qpwm.study.controls.spurious import KEPT, Statistics, scaled, select_coordinates
    from qpwm.tasks.responses.pairing import all_distances, check_matrix, with_matrix

    control = "A condition with spurious targets"
    check_matrix(len(targets.profiles), control)
    values = sources.task.action_values(targets.histories).values
    statistics = Statistics(targets.profiles, sources.made_by["data_seed"], "train")
    chosen = select_coordinates(statistics, values)
    mixed = all_distances(scaled(statistics[chosen.which]))  # nu, until the loop below
    classes, groups = targets.pairs.classes, targets.pairs.groups
    true = with_matrix(targets.pairs, targets.profiles, control).distances
    if equal_energy:
        chances = equal_shares(groups)
        ratio = _energy(true, np.bincount(classes, chances)) / _energy(mixed, chances)
        of_true, of_spurious = 1 / 2, ratio**0.5 / 2
    else:
        of_spurious = KEPT / (KEPT + len(targets.profiles.weights))
        of_true = 1 - of_spurious
    for row, row_class in zip(mixed, classes, strict=True):
        row[:] = of_true * true[row_class, classes] + of_spurious * row
    return replace(targets, pairs=TrainingPairs(np.arange(len(mixed)), mixed, groups))


def _square_root(targets: Supervision, _: Sources) -> Supervision:
    """Replace each test distance by its square root."""
    pairs = targets.pairs
    if not pairs.has_matrix:
        return replace(targets, pairs=RootedPairs(**vars(pairs)))
    return replace(targets, pairs=replace(pairs, distances=np.sqrt(pairs.distances)))


def _control(targets: Supervision, sources: Sources) -> Supervision:
    """Replace the responses by the exact ones of our tests that see rewards."""
    from qpwm.study.controls.value_tests import with_control_tests

    task = with_control_tests(sources.task)
    exact = ResponseSettings(**sources.made_by["responses"] | {"exact": True})
    profiles = task.profiles(task.posteriors(targets.histories), exact, 0)
    return _with_profiles(profiles, targets, sources)


def _with_profiles(profiles: Profiles, targets: Supervision, sources: Sources) -> Supervision:
    """Put in other profiles, with the distances and groups that follow from them."""
    from qpwm.tasks.responses.pairing import training_pairs  # scikit-learn takes a second to import

    key = stream(sources.made_by["data_seed"], "pairs", "train")
    # The new pairs keep a matrix of distances where the stored ones do.
    keeps_matrix = targets.pairs.has_matrix and len(profiles) <= MAX_CLASSES
    most_classes = MAX_CLASSES if keeps_matrix else None
    pairs = training_pairs(profiles, sources.made_by["pair_groups"], key, most_classes)
    return replace(targets, profiles=profiles, pairs=pairs)


def _energy(distances: np.ndarray, chances: np.ndarray) -> float:
    """Give the mean squared distance between two independent draws with these chances."""
    return float(chances @ [np.square(row) @ chances for row in distances])


TRANSFORMS: dict[str, Callable[[Supervision, Sources], Supervision]] = {
    "plain": lambda targets, _: targets,
    "categorical": _categorical,
    "realised": _realised,
    "family-balanced": _family_balanced,
    "probe-removed": _probe_removed,
    "corrupted": _corrupted,
    "spurious": partial(_spurious, equal_energy=False),
    "spurious-equal-energy": partial(_spurious, equal_energy=True),
    "square-root": _square_root,
    "control": _control,
}

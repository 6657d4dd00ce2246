"""The particle filter of a `Sampled` task. A particle is the draws that lead to its state.

It starts from the most alike of 5,000 resets, and keeps sixteen. A particle must reproduce whole
numbers exactly; other observations weigh it by a Gaussian kernel.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, fields
from itertools import islice
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from qpwm.streams import stream, uniform
from qpwm.tasks.distributions import Categoricals, comb
from qpwm.tasks.episodes import PackedHistories
from qpwm.tasks.sampled.simulator import Sampled
from qpwm.tasks.sampled.starts import AS_DRAWN, Redrawer, Replays, replayed, started
from qpwm.tasks.sampled.twins import has_twin

if TYPE_CHECKING:
    from qpwm.tasks.gym.environment import Environment, Step

KEPT = 16  # equally likely particles stored per history
_FAR = 4  # bandwidths, as a root mean square over an observation's entries
_EXACT = 1e-7  # a squared gap in bandwidths that is only rounding
_TRIES = 3000  # steps spent on reproducing one whole-numbered observation, at most
_MORE = 16  # times the particles, for a history with noise that the usual number loses
_TWINNED = 20  # histories for which a twin is sought; if one has any, all later ones count
_NEGLIGIBLE = 1e-4  # of the largest weight


@dataclass(frozen=True)
class PathPosteriors(Categoricals):
    """Beliefs whose particles are kept as the random draws that lead to their states.

    Their `values` are the particles' cells, which are the nearest prototypes.
    """

    paths: np.ndarray  # [H, KEPT, L + 1] the reset's draw, then each step's; NaN after the last
    redrawn: np.ndarray  # [H, KEPT, sites] of the reset
    actions: np.ndarray  # [H, L, ...]
    lost_at: np.ndarray  # [H] the first step at which no particle came near, or else -1
    ended: np.ndarray  # [H] whether that was its last, and is best explained as the end
    means: np.ndarray  # [H, D] of the states' scaled numbers

    def states(self, env: "Environment", history: int) -> "list[Step]":
        """Rebuild one history's particles by replaying their draws. Equal ones are one object."""
        found: dict[bytes, Step] = {}
        states = []
        for path, redrawn in zip(self.paths[history], self.redrawn[history], strict=True):
            if (name := path.tobytes() + redrawn.tobytes()) not in found:
                draws = path[~np.isnan(path)].tolist()
                first = started(env, draws[0], redrawn)[0]
                *_, found[name] = replayed(env, draws, first, self.actions[history])
            states.append(found[name])
        return states


@dataclass(frozen=True)
class Logs(PackedHistories):
    """Histories from a user's logs, any of which may include the step that ended its episode."""

    unmarked: np.ndarray  # [H] whether nothing says if its last step ended the episode


class _Particle(NamedTuple):
    """One simulated episode that fits the history so far."""

    step: "Step"
    path: tuple[float, ...]  # the reset's draw, then each step's
    shown: tuple[np.ndarray, ...]  # its observations
    weight: float


class _Filtered(NamedTuple):
    """The particles that the filter ended with. The other fields are as in `PathPosteriors`."""

    particles: list[_Particle]
    lost_at: int
    ended: bool


def path_posteriors(
    simulator: Sampled, histories: PackedHistories, n_particles: int, key: int, rows: Iterable[int]
) -> PathPosteriors:
    """Filter the histories in `rows`, and give `KEPT` equally likely particles for each.

    All histories share their random numbers, so equal ones get equal beliefs. The session's
    `too_sure` is left with the number of beliefs that may know more than their histories tell.
    """
    env, longest = simulator.session.env, int(histories.lengths.max())
    n, count = env.particles or n_particles, len(histories)
    draws = uniform(key, *np.ogrid[:longest, : _TRIES + 4 * n]).tolist()
    posteriors = PathPosteriors(
        np.zeros((count, KEPT), np.int32),
        np.full((count, KEPT), 1 / KEPT),
        np.full((count, KEPT, longest), np.nan),
        np.full((count, KEPT, simulator.session.starts.sites), np.nan),
        np.zeros((count, longest, *histories.actions.shape[1:]), histories.actions.dtype),
        np.full(count, -1),
        np.zeros(count, bool),
        np.zeros((count, len(simulator.scales)), np.float32),
    )
    # Of resets that look alike, each key takes others, so that a second estimate is independent.
    order = np.random.default_rng(key).permutation(len(simulator.session.draws))
    if env.particles:  # its resets hide nothing, so any one will do
        order.sort()
    offset = uniform(stream(key, "kept"), 0)[0]
    simulator.session.too_sure = 0
    twins: list[bool] = []  # whether each of the first histories had one
    done: dict[tuple[bytes, bytes, bool], tuple[int, bool]] = {}  # its row, and if too sure
    for h in rows:
        at, actions = slice(*histories.offsets[h : h + 2]), posteriors.actions[h]
        seen = histories.observations[at]
        actions[: len(seen) - 1] = histories.actions[at][1:]
        unmarked = isinstance(histories, Logs) and bool(histories.unmarked[h])
        if (name := (seen.tobytes(), actions.tobytes(), unmarked)) in done:
            equal, stuck = done[name]
            for column in (getattr(posteriors, field.name) for field in fields(posteriors)):
                column[h] = column[equal]
            simulator.session.too_sure += stuck
            continue
        filtered = _filter_from_best_starts(simulator, seen, actions, n, draws, order, unmarked)
        if filtered.lost_at >= 0 and not filtered.ended and simulator.bandwidth:
            more = uniform(key, *np.ogrid[: len(seen), : _TRIES + 4 * _MORE * n]).tolist()
            filtered = _filter_from_best_starts(
                simulator, seen, actions, _MORE * n, more, order, unmarked
            )
        particles, posteriors.lost_at[h], posteriors.ended[h] = filtered
        weights = [particle.weight for particle in particles]
        kept = [particles[i] for i in comb(weights, KEPT, offset)]
        moves, stuck = _redraw_hidden(simulator, kept, seen, actions, n, key, twins)
        simulator.session.too_sure += stuck
        done[name] = h, stuck
        _store_particles(simulator, posteriors, h, kept, moves)
    return posteriors


def _store_particles(
    simulator: Sampled,
    posteriors: PathPosteriors,
    row: int,
    kept: list[_Particle],
    moves: "list[tuple[np.ndarray, Step]]",
) -> None:
    """Fill in one history's row of `posteriors`, from its particles and their redrawn resets."""
    env = simulator.session.env
    described: dict[int, np.ndarray] = {}  # the scaled numbers of each distinct state
    for k, (particle, (redrawn, step)) in enumerate(zip(kept, moves, strict=True)):
        posteriors.paths[row, k, : len(particle.path)] = particle.path
        posteriors.redrawn[row, k, : len(redrawn)] = redrawn
        if id(step) not in described:
            env.restore(env.copy(step.state))
            described[id(step)] = simulator.scaled_state(env.numbers())
        posteriors.values[row, k] = simulator.nearest_prototype(described[id(step)])
        posteriors.means[row] += described[id(step)] / KEPT


def _redraw_hidden(
    simulator: Sampled,
    kept: list[_Particle],
    seen: np.ndarray,
    actions: np.ndarray,
    n: int,
    key: int,
    twins: list[bool],
) -> "tuple[list[tuple[np.ndarray, Step]], bool]":
    """Redraw what each particle's reset hid, so that the belief knows no more than the history.

    It gives each particle's `redrawn` and last step, and whether the belief may still be too sure.
    `twins` records whether each of the first few histories had a twin.
    """
    env, (frames, which, sites) = simulator.session.env, simulator.session.starts
    as_drawn = [(AS_DRAWN, particle.step) for particle in kept]
    # A first observation that many resets share does not give away which one it was.
    if env.particles or (frames == seen[0]).all(1)[which].sum() >= 4 * n:
        return as_drawn, False
    one_reset = len({particle.path[0] for particle in kept}) == 1
    given_away = one_reset and _reset_is_given_away(simulator, kept[0], seen)
    if env.by_seed:
        return as_drawn, given_away and _hides_a_number(simulator, kept[0])
    distinct = {particle.path: particle for particle in kept}
    replays = {
        path: Replays(env, path, actions, particle.shown, particle.step)
        for path, particle in distinct.items()
    }
    redrawer = Redrawer(replays[kept[0].path], sites, key)
    moves = [redrawer.moved(replays[particle.path]) for particle in kept]
    if not given_away or redrawer.stuck:
        return moves, given_away
    if len(twins) < _TWINNED:
        twins.append(has_twin(replays[kept[0].path], redrawer))
    return moves, any(twins)


def _reset_is_given_away(simulator: Sampled, particle: _Particle, seen: np.ndarray) -> bool:
    """Say whether the observations singled out a particle's reset, and not mere chance.

    They did if a later one is matched exactly, or if hardly any other reset looks like the first.
    """
    frames, which, _ = simulator.session.starts
    alike = np.exp(-_gaps(simulator, frames, seen[0])[which] / 2).sum()
    return bool(alike < 3 or any(map(np.array_equal, particle.shown[1:], seen[1:])))


def _hides_a_number(simulator: Sampled, particle: _Particle) -> bool:
    """Say whether a particle's reset drew any number into the state that was never shown."""
    env = simulator.session.env
    started(env, simulator.session.draws[0])
    usual = env.all_numbers()
    started(env, particle.path[0])
    drawn = set(env.all_numbers()) - set(usual)
    return not all(np.isclose(number, particle.shown, 1e-5, 0).any() for number in drawn)


def _filter_from_best_starts(
    simulator: Sampled,
    seen: np.ndarray,
    actions: np.ndarray,
    n: int,
    draws: list[list[float]],
    order: np.ndarray,
    unmarked: bool,
) -> _Filtered:
    """Filter one history, starting from the `n` resets that look most like its first observation.

    If that loses it, and too few of those resets matched exactly, it searches for others.
    """
    session = simulator.session
    gaps = _gaps(simulator, session.starts.frames, seen[0])[session.starts.which]
    nearest = order[np.argsort(gaps[order], kind="stable")[:n]]
    rest = seen, actions, n, draws, unmarked
    found = _filter(simulator, session.draws[nearest].tolist(), gaps[nearest], *rest)
    tried = np.isfinite(gaps).sum()  # all, unless observations are whole
    further = session.further_starts(seen[0])
    while found.lost_at >= 0 and not found.ended and tried < n:
        if not (more := next(further, [])[:n]):
            break
        other = _filter(simulator, more, np.zeros(len(more)), *rest)
        tried += len(more)
        if other.lost_at < 0 or other.ended or other.lost_at > found.lost_at:
            found = other
    return found


def _filter(
    simulator: Sampled,
    resets: list[float],
    gaps: np.ndarray,
    observations: np.ndarray,
    actions: np.ndarray,
    n: int,
    draws: list[list[float]],
    unmarked: bool,
) -> _Filtered:
    """Run the particle filter along one history, and stop at the step where it loses it, if any.

    `resets` are the draws that the particles start from, and `gaps` are those of what they show.
    """
    env, far = simulator.session.env, _FAR**2 * observations.shape[1]
    firsts = (env.kept(started(env, draw)[0]) for draw in resets)
    starts = [
        _Particle(step, (draw,), (step.observation,), 1)
        for step, draw in zip(firsts, resets, strict=True)
    ]
    if gaps.min() > far:
        return _Filtered(starts, 0, False)
    particles = _reweighed(simulator, starts, gaps, n, draws[0][-1])
    for time, seen in enumerate(observations[1:], 1):
        found, gaps, ending = _step_particles(
            simulator, particles, actions[time - 1], seen, n, iter(draws[time])
        )
        least, last = gaps.min(initial=np.inf), time == len(observations) - 1
        if least > far or (last and unmarked and ending < least):
            return _Filtered(particles, time, last and ending <= far)
        particles = _reweighed(simulator, found, gaps, n, draws[time][-1])
    return _Filtered(particles, -1, False)


def _step_particles(
    simulator: Sampled,
    particles: list[_Particle],
    action: Any,
    seen: np.ndarray,
    n: int,
    draws: Iterator[float],
) -> tuple[list[_Particle], np.ndarray, float]:
    """Step the particles by one action, and measure how far each result is from what was seen.

    It takes about `n` draws, or more until a quarter as many show a whole-numbered observation. It
    gives the particles that run on, their gaps, and the least gap of a step that ended the episode.
    """
    env, found, gaps, tried, ending = simulator.session.env, [], [], 0, np.inf
    while True:
        chance = False
        for particle in particles:
            if particle.step.legal is not None and not particle.step.legal[action]:
                continue
            count = max(1, round(n * particle.weight))
            for draw in islice(draws, count):
                step, tried = env.after(particle.step, action, draw), tried + 1
                drew = env.drew
                chance |= drew
                gap = float(_gaps(simulator, step.observation, seen))
                if step.ended:
                    ending = min(ending, gap)
                elif gap < np.inf:
                    weight = particle.weight / (count if drew else 1)
                    path, shown = (*particle.path, draw), (*particle.shown, step.observation)
                    found.append(_Particle(env.kept(step), path, shown, weight))
                    gaps.append(gap)
                if not drew:
                    break
        if simulator.bandwidth or not chance or 4 * len(found) >= n or tried >= _TRIES:
            break
    if not chance and min(gaps, default=np.inf) < _EXACT:  # no noise, so a near miss is a miss
        return found, np.where(np.less(gaps, _EXACT), 0, np.inf), ending
    return found, np.array(gaps), ending


def _gaps(simulator: Sampled, shown: np.ndarray, seen: np.ndarray) -> np.ndarray:
    """Give the squared distance in bandwidths from simulated observations to the one seen.

    With whole-numbered observations it is 0 for an exact match, and otherwise infinite.
    """
    if not simulator.bandwidth:
        return np.where((shown == seen).all(-1), 0, np.inf)
    return np.square((shown - seen) / (simulator.bandwidth * simulator.spread)).sum(-1)


def _reweighed(
    simulator: Sampled, particles: list[_Particle], gaps: np.ndarray, n: int, offset: float
) -> list[_Particle]:
    """Reweigh particles by their gaps, and resample them to at most `n`, whose weights sum to 1.

    With whole-numbered observations, equal states merge.
    """
    likelihoods = np.exp((gaps.min() - gaps) / 2)
    weights = np.array([particle.weight for particle in particles]) * likelihoods
    if not simulator.bandwidth and len(particles) > 1:
        firsts: dict[Any, int] = {}
        same = [firsts.setdefault(particle.step.key, i) for i, particle in enumerate(particles)]
        weights = np.bincount(same, weights, len(weights))
    weights[weights < _NEGLIGIBLE * weights.max()] = 0
    if np.count_nonzero(weights) > n:
        weights = np.bincount(comb(weights, n, offset), minlength=len(weights))
    shares = (weights / weights.sum()).tolist()
    return [
        particle._replace(weight=share)
        for particle, share in zip(particles, shares, strict=True)
        if share
    ]

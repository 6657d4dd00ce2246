"""Check our copy of a task against the real thing, which is `reset(seed)` and plain steps.

The real episodes are played one after another. The copy then plays them side by side, a step of
each in turn, so whatever its saved states omit is another episode's by the time that it is read.
"""

import pickle
import random
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from time import process_time
from typing import Any, NamedTuple
from zlib import crc32

import numpy as np

from qpwm.errors import QpwmError
from qpwm.streams import stream
from qpwm.tasks.gym.copying import BOOKKEEPING, layers
from qpwm.tasks.gym.environment import LONGEST, Environment, Step
from qpwm.tasks.simulator import DEFAULT_HORIZON, Stages, quietly

_SCOUTS, _REPEATED, _KEPT = 20, 20, 20  # episodes: to find their length; played twice; given back
_HOLD = 5  # every other episode holds its actions for about so many steps, and so gets further
_LARGE = 64  # entries, above which an observation is kept as a checksum
_TIMED = 30  # copies of a state that are timed
_PATIENCE, _DEARER = 60, 4  # seconds for this check alone, if copying makes a step so much dearer
_UNLIKELY = 1e-6  # the p-value at which two samples of returns differ


class _RealEpisode(NamedTuple):
    """One real episode. Its steps have no state."""

    seed: int
    moves: list[tuple[Any, float]]
    steps: list[Step]
    truncated: bool


class _Unfaithful(QpwmError):
    """The copy and the real thing differ. The message says how, and what to mend."""


@dataclass(frozen=True)
class Checked:
    """What the check has found out about a task."""

    env: Environment
    horizon: int  # the longest episode: the task's, or a shorter one that was asked for
    reach: int  # how far tests must look, which is to an episode's natural end if it has one
    played: list[list[Step]]  # some of the copy's episodes, up to the horizon
    _real: list[_RealEpisode]

    def best_reward(self) -> tuple[float, Step, list[float]]:
        """Give the highest reward of real play, with the start and the draws of its episode."""
        rewards = [max(step.reward for step in real.steps[1:]) for real in self._real]
        episode = self._real[int(np.argmax(rewards))]
        start = self.env.kept(self.env.reset_like(episode.seed))
        return max(rewards), start, [draw for _, draw in episode.moves]

    def again(self) -> None:
        """Check once more after long use, in which something outside the state may have changed."""
        _compare_with_copy(self.env, self._real[:_REPEATED])


def checked(env: Environment, horizon: int | None, stages: Stages = quietly) -> Checked:
    """Check that our copy of an environment is faithful to it, and find its horizon.

    It compares starts, observations, rewards and endings. Where they differ it refuses the task,
    and names the cause if it can.
    """
    before = _foreign_generators(env)
    try:
        return _run_checks(env, horizon, stages)
    except _Unfaithful as fault:
        used = [name for name, now in _foreign_generators(env).items() if now != before[name]]
        if used:
            raise QpwmError(
                f"{env.source} does not repeat itself, since it draws from {used[0]}. Take all "
                "random numbers from self.np_random."
            ) from None
        if wrapper := _wrapper_at_fault(env, horizon):
            raise QpwmError(
                f"{env.source} cannot be used with its wrapper {wrapper}, and can without it. Take "
                f"that off for qpwm, or freeze what it adapts. {fault}"
            ) from None
        raise QpwmError(str(fault)) from fault.__cause__


def _run_checks(env: Environment, wanted: int | None, stages: Stages) -> Checked:
    """Run every check, and work out the horizon from the one `wanted` and the episodes seen."""
    limit = env.limit
    longest, all_end = _longest_episode(env)
    followed = min(limit or LONGEST, LONGEST)
    if not all_end:
        followed = min(followed, max(wanted or limit or DEFAULT_HORIZON, longest))
    _check_cost(env, followed)
    real = [_play_real(env, seed, followed) for seed in stages("checking", env.seeds)]
    for episode in real[:_REPEATED]:
        _check_repeats(env, episode)
    _check_masks(env, real)
    if env.redraw:
        _check_redraw(env, real, followed)
    played, cut_at = _compare_with_copy(env, real, stages)
    limit = cut_at or limit

    lengths = [len(episode.steps) - 1 for episode in real if episode.steps[-1].ended]
    longest = max([longest, *(length for length in lengths if length != limit)])
    natural = limit or max(DEFAULT_HORIZON, longest if all_end else 0)
    horizon = min(wanted or natural, limit or LONGEST, LONGEST)
    if any(probe(env.copy(played[0][0].state)) is None for probe in env.probes[1:]):
        raise QpwmError(f"{env.source}: a probe must return the state that it leaves.")
    return Checked(
        env,
        horizon,
        env.reach or max(horizon, longest),
        [steps[: horizon + 1] for steps in played],
        real,
    )


def _longest_episode(env: Environment) -> tuple[int, bool]:
    """Find the longest episode that ends before any time limit, and whether all of them do."""
    longest, most = 0, min(env.limit or LONGEST, LONGEST)
    for seed in range(_SCOUTS):
        env.real_reset(seed)
        for time, move in enumerate(_random_moves(env, seed, most), 1):
            outcome = env.play(*move)
            if outcome.terminated or (outcome.truncated and time != env.limit):
                longest = max(longest, time)
                break
        else:
            return longest, False
    return longest, True


def _random_moves(env: Environment, seed: int, steps: int) -> list[tuple[Any, float]]:
    """Give the random actions and draws of one seed's episode. Odd seeds hold their actions."""
    return env.random_moves(stream(0, "check", seed), steps, _HOLD if seed % 2 else 1)


def _play_real(env: Environment, seed: int, most: int) -> _RealEpisode:
    """Play one real episode from `reset(seed)`, for at most `most` steps, and record it."""
    steps = [Step(None, _shortened(env.flat(env.real_reset(seed))), 0.0, False, False, env.legal())]
    moves = _random_moves(env, seed, most)
    for move in moves:
        seen, reward, terminated, truncated, success = env.play(*move)
        ended = terminated or truncated
        legal = None if ended else env.legal()
        steps.append(Step(None, _shortened(env.flat(seen)), reward, ended, success, legal))
        if ended:
            break
    return _RealEpisode(seed, moves[: len(steps) - 1], steps, truncated and not terminated)


def _shortened(observation: np.ndarray) -> np.ndarray:
    """Put a checksum in place of a large observation: so many episodes would fill the memory."""
    return observation if observation.size <= _LARGE else np.array([crc32(observation + 0.0)])


def _compare_with_copy(
    env: Environment, real: Sequence[_RealEpisode], stages: Stages = quietly
) -> tuple[list[list[Step]], int | None]:
    """Replay the real episodes on the copy, side by side, and refuse it at the first difference.

    It gives the copy's first few episodes, and the step at which a counter outside the state
    truncates them all, if one does.
    """
    played: list[list[Step]] = [[] for _ in real]
    cuts, longest = set(), max(len(episode.moves) for episode in real)
    for time in stages("checking its copy", range(longest + 1)):
        for number, (episode, steps) in enumerate(zip(real, played, strict=True)):
            if time >= len(episode.steps):
                continue
            step, expected = _copied_step(env, episode, steps, time), episode.steps[time]
            if episode.truncated and expected.ended and not step.ended:
                cuts.add(time)
                if step.reward != expected.reward:
                    raise _truncation_error(env, time, expected.reward, step.reward)
                expected = expected._replace(ended=False, success=step.success, legal=step.legal)
            if difference := _difference(
                expected, step._replace(observation=_shortened(step.observation))
            ):
                raise _omission_error(env, f"at step {time} of seed {episode.seed} {difference}")
            if number >= _KEPT:
                steps.clear()
            steps.append(step)
    if cuts - {longest}:
        raise _omission_error(
            env, "episodes are truncated at steps that the saved state does not tell"
        )
    if altered := env.altered():
        raise _Unfaithful(
            f"{env.source} cannot be copied faithfully: its attribute '{altered[0]}' changes "
            "too seldom for random play to show it. Give it get_state() and set_state(state)."
        )
    return played[:_KEPT], max(cuts, default=None)


def _copied_step(env: Environment, episode: _RealEpisode, steps: list[Step], time: int) -> Step:
    """Play step `time` of a real episode on the copy, from the state that its last step saved."""
    try:
        if not time:
            return env.kept(env.reset_like(episode.seed))
        return env.kept(env.after(steps[-1], *episode.moves[time - 1]))
    except Exception as error:  # the real episode raised nothing here
        raise _omission_error(
            env, f"step {time} of seed {episode.seed} raised {error!r:.200}"
        ) from error


def _difference(first: Step, second: Step) -> str:
    """Say in what two steps differ, but for their states. It is empty if they do not."""
    for name in ("ended", "reward", "observation", "success", "legal"):
        before, after = getattr(first, name), getattr(second, name)
        if before is not after and not np.array_equal(before, after):
            return f"it gave {name} = {before!r:.200} once, and then {after!r:.200}"
    return ""


def _omission_error(env: Environment, symptom: str) -> _Unfaithful:
    """Make the error for a saved state that leaves something out, with advice that fits."""
    advice = "Let get_state() hold all that step() reads, and set_state(state) put it all back"
    if env.copied:
        advice = (
            "Keep all that step() reads in the instance's attributes, and not in its class, a "
            "closure or an engine; or add get_state() and set_state(state)"
        )
    return _Unfaithful(
        f"The saved state of {env.source} omits something: replayed from saved states, {symptom}. "
        f"{advice}."
    )


def _truncation_error(env: Environment, time: int, paid: float, unpaid: float) -> _Unfaithful:
    """Make the error for a reward that depends on a step count which the state does not hold."""
    return _Unfaithful(
        f"{env.source} pays a reward at truncation ({paid:g} at step {time}, in place of "
        f"{unpaid:g}), and its saved state does not hold the step count. Count the steps in the "
        "state, and end the episode there."
    )


def _check_repeats(env: Environment, episode: _RealEpisode) -> None:
    """Refuse an environment that gives another episode for the same seed and actions.

    The episode is played twice in a row, after all the others have been.
    """
    for _ in range(2):
        again = _play_real(env, episode.seed, len(episode.moves))
        for time, pair in enumerate(zip(episode.steps, again.steps, strict=False)):
            if difference := _difference(*pair):
                raise _Unfaithful(
                    f"{env.source} does not repeat itself: with seed {episode.seed} and the same "
                    f"actions, at step {time} {difference}. Carry nothing over from one episode to "
                    "the next, and take all random numbers from self.np_random."
                )


def _foreign_generators(env: Environment) -> dict[str, bytes]:
    """Give the state of each generator that an environment shares with other code."""
    inner = env.env.unwrapped
    states = {
        "the global generator of `np.random`": np.random.get_state(),  # noqa: NPY002
        "the global generator of `random`": random.getstate(),
        "action_space.sample()": inner.action_space.np_random.bit_generator.state,
        "observation_space.sample()": inner.observation_space.np_random.bit_generator.state,
    }
    return {name: pickle.dumps(state) for name, state in states.items()}


def _check_masks(env: Environment, real: list[_RealEpisode]) -> None:
    """Refuse masks that differ after the same history: they tell what no history records."""
    known: dict[int, bytes] = {}
    for episode in real if env.masked else []:
        history = 0
        for step, (action, _) in zip(episode.steps, episode.moves, strict=False):
            assert step.legal is not None
            history, mask = hash((history, step.observation.tobytes())), step.legal.tobytes()
            if known.setdefault(history, mask) != mask:
                raise QpwmError(
                    f"The action masks of {env.source} tell something that its observations do "
                    "not, and a history holds only those. Add the mask to the observation."
                )
            history = hash((history, action))


def _check_redraw(env: Environment, real: list[_RealEpisode], most: int) -> None:
    """Refuse a `redraw_unseen` that changes the distribution of returns."""
    from scipy.stats import ks_2samp

    def returns(held: int, redraw: bool) -> list[float]:
        """Play each seed at random, holding actions for `held` steps, and give the returns."""
        totals = []
        for episode in real:
            env.real_reset(episode.seed)
            totals.append(0.0)
            for move in env.random_moves(stream(0, "redraw", episode.seed), most, held):
                outcome = env.play(*move, redraw)
                totals[-1] += outcome.reward
                if outcome.terminated or outcome.truncated:
                    break
        return totals

    if ks_2samp(returns(LONGEST, True), returns(LONGEST, False), method="asymp").pvalue < _UNLIKELY:
        raise QpwmError(
            f"redraw_unseen() changes the task {env.source}: its returns differ from those of "
            "plain play. Let it draw again only what no observation has shown."
        )


def _check_cost(env: Environment, most: int) -> None:
    """Refuse at once a task whose state is so slow to copy that nothing would finish."""
    began = process_time()
    steps = sum(len(_play_real(env, seed, most).steps) for seed in range(2))
    plain, start = (process_time() - began) / steps, env.reset_like(0)
    began = process_time()
    for _ in range(_TIMED):  # a step copies its state in and out, and compares it
        hash(env.kept(env.kept(start)).key)
    copied = plain + (process_time() - began) / _TIMED
    if copied * steps / 2 * len(env.seeds) > _PATIENCE and copied > _DEARER * plain:
        raise QpwmError(
            f"The state of {env.source} is too slow to copy: a step takes {1e3 * copied:.1f} ms "
            f"with a copy and {1e3 * plain:.2f} ms without, and beliefs need millions. Give it "
            "get_state() and set_state(state), with only the few numbers that change."
        )


def _wrapper_at_fault(env: Environment, horizon: int | None) -> str | None:
    """Name the outermost wrapper inside which the check passes, if there is one."""

    def passes(layer: Any) -> bool:
        """Say whether the environment passes the check from this layer inwards."""
        try:
            return bool(_run_checks(Environment(env.source, {}, layer), horizon, quietly))
        except QpwmError:
            return False

    for wrapper, inner in pairwise(layers(env.env)):
        if not isinstance(wrapper, BOOKKEEPING) and passes(inner):
            return type(wrapper).__name__
    return None

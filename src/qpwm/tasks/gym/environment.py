"""A user's Gymnasium environment, with its state and its randomness in our hands."""

from collections.abc import Callable, Hashable, Iterator, Mapping
from copy import deepcopy
from functools import partial
from math import isfinite
from typing import Any, NamedTuple

import numpy as np

from qpwm.errors import QpwmError
from qpwm.streams import stream, uniform
from qpwm.tasks.gym.copying import BOOKKEEPING, Copier, check_engine, layers, without_monitors
from qpwm.tasks.gym.counters import Counters
from qpwm.tasks.gym.families import Family, family_of
from qpwm.tasks.gym.luck import Luck
from qpwm.tasks.gym.sources import make_environment, shown_name
from qpwm.tasks.gym.spaces import Actions, Observations
from qpwm.tasks.gym.states import GENERATORS, is_numeric, key_of, numbers_in
from qpwm.tasks.simulator import next_legal

LONGEST = 1000  # steps for which any episode is followed
_SEEDS, _SEEDS_IF_KNOWN = 200, 20  # 200 miss a cue of 1 in 30 about once in 900 times
_WATCHED = LONGEST, *[100] * 7  # the steps of each episode that shows which attributes change


class Step(NamedTuple):
    """A state of the environment, with the observation and reward that came on reaching it."""

    state: Any  # may be the live one, which the environment's next step changes
    observation: np.ndarray  # flat
    reward: float
    ended: bool
    success: bool
    legal: np.ndarray | None = None  # [A] the choices that may follow, if it has masks

    @property
    def key(self) -> tuple[Hashable, bytes, bool, bool]:
        """A value that is equal for two steps if they reach the same state and show the same."""
        return key_of(self.state), self.observation.tobytes(), self.ended, self.success


class Outcome(NamedTuple):
    """What one step of the environment itself gave."""

    seen: Any  # as the environment gave it, not flattened
    reward: float
    terminated: bool
    truncated: bool
    success: bool


class Environment:
    """Our copy of a task, whose states can be saved and stepped in any order.

    An action is one of ours: see `Actions`. A draw in [0, 1) seeds one call. Nothing here shows
    that the copy is faithful: `checking.py` does that.
    """

    def __init__(self, source: str, arguments: Mapping[str, Any], made: Any = None) -> None:
        """Make the environment, and find out how to save, restore and reset it.

        `made` is an environment to use, in place of making one from the source.
        """
        self.env = env = without_monitors(made or make_environment(source, arguments))
        self.source = source = shown_name(source)
        self.has_success = False
        self.actions = Actions(source, getattr(env, "action_space", None))
        self.observations = Observations(source, getattr(env, "observation_space", None))
        self.family = family_of(env)
        self._only_bookkeeping = all(
            isinstance(layer, BOOKKEEPING) for layer in list(layers(env))[:-1]
        )

        def method(name: str) -> Any:
            """Give an optional method of the environment or of a wrapper, or else None."""
            return env.get_wrapper_attr(name) if env.has_wrapper_attr(name) else None

        self.probes: list[Callable[[Any], Any]] = [lambda state: state]
        if probes := method("probes"):
            self.probes += probes()
        self.redraw = method("redraw_unseen")
        self._masks = method("action_masks") if self.actions.choices else None
        self._get, self._set = method("get_state"), method("set_state")
        self._described, self._luck = self._get, Luck()
        self._copier: Copier | None = None
        self._counters: Counters | None = None
        self.by_seed = False  # whether `reset` must be given a seed, and cannot be traced
        self._holds_generators = False  # whether a state has generators other than ours
        self._stepped = False  # whether the last call was a step, and not a reset
        self._before_reset: list[Any] = []  # the state to reset from, if an old one shows through
        self.real_reset(0)

        if self._get and self._set:
            self._use_authors_state()
        else:
            check_engine(source, env)
            inner = self.family if self.family.has_state else None
            self._copier = Copier(env, inner, self.family.ignored, self._moments())
        if self._copier:
            self._get, self._set = self._copier.get_state, self._copier.set_state
        generators: list[Any] = []
        key_of(first := self._get(), generators)
        self._holds_generators = any(
            generator is not self._luck.generator for generator in generators
        )
        if self._holds_generators:
            self.restore(self.copy(first))
        self._choose_reset()

    @property
    def copied(self) -> bool:
        """Whether states are saved by copying attributes, for want of a `get_state`."""
        return self._copier is not None

    @property
    def masked(self) -> bool:
        """Whether the environment has `action_masks`."""
        return self._masks is not None

    @property
    def limit(self) -> int | None:
        """The step at which the environment says that it truncates an episode, if it does."""
        stated = [vars(layer).get("_max_episode_steps") for layer in layers(self.env)]
        return min(filter(None, [*stated, self.family.limit]), default=None)

    @property
    def seeds(self) -> range:
        """The seeds on which to compare the copy with the real thing."""
        known = self._only_bookkeeping and type(self.family) is not Family
        return range(_SEEDS_IF_KNOWN if known else _SEEDS)

    @property
    def drew(self) -> bool:
        """Whether the last call's outcome may have depended on its draw."""
        if not self._stepped:
            return self.by_seed or self._luck.drew
        return self._luck.drew and not (self.family.certain() and self._luck.drew_once)

    @property
    def particles(self) -> int | None:
        """How many particles its family is known to need. It is None if a wrapper may hide more."""
        return self.family.particles if self._only_bookkeeping else None

    @property
    def reach(self) -> int | None:
        """How far its family's tests need to look ahead. It is None if a wrapper may hide more."""
        return self.family.reach if self._only_bookkeeping else None

    def altered(self) -> list[str]:
        """Name the attributes that were taken for constants, and have changed since."""
        return self._copier.altered() if self._copier else []

    def copy(self, state: Any) -> Any:
        """Copy a state. Any generator in it becomes ours."""
        generators: list[Any] = [self._luck.generator]
        if self._holds_generators:
            key_of(state, generators)
        return deepcopy(
            state, {id(generator): self._luck.in_place_of(generator) for generator in generators}
        )

    def kept(self, step: Step) -> Step:
        """Give a step with a copy of its state, which later steps cannot change."""
        return step._replace(state=self.copy(step.state))

    def numbers(self) -> list[float]:
        """Describe the present state as numbers, by its author's `get_state` if there is one."""
        return numbers_in((self._described or self._get)())

    def all_numbers(self) -> list[float]:
        """Describe the present state as numbers, with every copied attribute.

        An author's `get_state`, which is all that `numbers` reads, may round.
        """
        return numbers_in([self._get(), self._described and self._described()])

    @property
    def numeric(self) -> bool:
        """Whether `all_numbers` gives the whole of the present state."""
        return is_numeric(self._get())

    def legal(self) -> np.ndarray | None:
        """Flag the choices that its masks allow now."""
        return self.actions.allowed(self._masks()) if self._masks else None

    def real_reset(self, seed: int) -> Any:
        """Call `reset(seed=seed)`, take over the generators that it made, and give what shows."""
        if self.by_seed:  # a generator that reset does not seed must not mirror one that it does
            self._luck.seed(seed / 2**31)
        else:
            self._luck.seed_as_gymnasium(seed)
        seen = self._reset(seed)
        self._luck.take_over(self.env.np_random)  # the environment may have handed it on
        for attributes in (layer.__dict__ for layer in layers(self.env)):
            found = {
                name: value for name, value in attributes.items() if isinstance(value, GENERATORS)
            }
            attributes.update(
                {name: self._luck.in_place_of(value) for name, value in found.items()}
            )
        if self._holds_generators:
            self.restore(self.copy(self._get()))
        return seen

    def reset_like(self, seed: int) -> Step:
        """Start the episode that `reset(seed=seed)` does, in the way that `reset` starts any."""
        if self.by_seed:
            return self._start(partial(self.real_reset, seed))
        self._luck.seed_as_gymnasium(seed)
        return self._start(self._reset)

    def reset(self, draw: float) -> Step:
        """Start an episode whose luck comes from a draw in [0, 1)."""
        if self.by_seed:
            return self.reset_like(int(draw * 2**31))
        self._luck.seed(draw)
        return self._start(self._reset)

    def traced_reset(self, words: list[int]) -> tuple[Step, int]:
        """Reset with random numbers that come one by one from 624 words; and give the next word."""
        with self._luck.reading(words) as following:
            return self._start(self._reset), following()

    def restore(self, state: Any) -> None:
        """Put the environment into a state, which it may keep and change."""
        if self._counters:
            self._counters.put_back()
        self._set(state)

    def step(self, state: Callable[[], Any], action: Any, draw: float) -> Step:
        """Step from a state, of which each call of `state` gives a fresh copy."""
        self.restore(state())
        outcome = self.play(action, draw)
        if outcome.truncated:  # by a counter outside the state, unless it recurs after a reset
            self.reset(0)
            self.restore(state())
            outcome = self.play(action, draw)
        ended = outcome.terminated or outcome.truncated
        seen, legal = self.flat(outcome.seen), None if ended else self.legal()
        return Step(self._get(), seen, outcome.reward, ended, outcome.success, legal)

    def after(self, step: Step, action: Any, draw: float) -> Step:
        """Give the step that follows another by this action, and leave that one as it was."""
        return self.step(partial(self.copy, step.state), action, draw)

    def play(self, action: Any, draw: float, redraw: bool = True) -> Outcome:
        """Step from wherever the environment is. An illegal choice means the next legal one."""
        self._luck.seed(draw)
        self._stepped = True
        self.family.before_step()
        if redraw and self.redraw:
            self.redraw()
        if (legal := self.legal()) is not None and not legal[action]:
            action = next_legal(legal[None], np.array([action]))[0]
        found: Any = self.env.step(self.actions.native(action))
        if not isinstance(found, tuple) or len(found) != 5 or not isinstance(found[4], Mapping):
            raise QpwmError(
                f"{self.source}: step() must return (observation, reward, terminated, truncated, "
                "info), as in Gymnasium 1."
            )
        seen, reward, terminated, truncated, info = found
        if not isinstance(reward, float | int):
            if np.size(reward) != 1:
                raise QpwmError(f"{self.source} gave the reward {reward!r:.80}, not one number.")
            reward = np.asarray(reward).item()
        if not isfinite(reward):
            raise QpwmError(
                f"{self.source} gave the reward {reward}, which is not finite, for the action "
                f"{self.actions.native(action)!r:.80}. Let step() always pay a real number."
            )
        success = info.get("success", info.get("is_success"))
        self.has_success |= success is not None
        return Outcome(seen, float(reward), bool(terminated), bool(truncated), bool(success))

    def flat(self, seen: Any) -> np.ndarray:
        """Flatten an observation, and refuse one that is not finite."""
        flat = self.observations.flat(seen)
        if not np.isfinite(flat).all():
            raise QpwmError(
                f"{self.source} gave an observation that is not finite: {seen!r:.200}. Let it show "
                "real numbers alone, or end the episode before they overflow."
            )
        return flat

    def random_moves(self, key: int, steps: int, hold: int = 1) -> list[tuple[Any, float]]:
        """Give an action and a draw for each step. An action is held for about `hold` steps."""
        draws, switches, *entries = uniform(
            key, *np.ogrid[: 3 + len(self.actions.bounds.T), :steps]
        )
        chosen_at = np.maximum.accumulate(np.arange(steps) * (switches * hold < 1))
        actions = map(self.actions.at, np.transpose(entries)[chosen_at])
        return list(zip(actions, draws.tolist(), strict=True))

    def _reset(self, seed: int | None = None) -> Any:
        """Call the environment's `reset`, check what it returns, and give the observation."""
        found = self.env.reset(seed=seed)
        self._stepped = False
        if not isinstance(found, tuple) or len(found) != 2:
            raise QpwmError(f"{self.source}: reset() must return (observation, info).")
        return found[0]

    def _start(self, reset: Callable[[], Any]) -> Step:
        """Run a reset, and give the first step of its episode."""
        for state in self._before_reset:
            self.restore(self.copy(state))
        seen = self.flat(reset())
        return Step(self._get(), seen, 0.0, False, False, self.legal())

    def _choose_reset(self) -> None:
        """Decide how to reset: quickly from our generator if that is faithful, or else by seed.

        It also notes whether a reset must begin from a fixed state, to start the same episode each
        time.
        """
        first = self.kept(self.reset_like(0))
        self.play(*self.random_moves(0, 1)[0])
        if self.reset_like(0).key != first.key:  # as when it counts its episodes
            self._before_reset = [first.state]
        self.by_seed = any(
            self.reset_like(seed).key != self._start(partial(self.real_reset, seed)).key
            for seed in self.seeds
        )

    def _use_authors_state(self) -> None:
        """Save states by the author's `get_state`, and also copy any wrappers that remember."""
        inner, held = self.env.unwrapped, list(layers(self.env))
        if not self._only_bookkeeping and self._get == getattr(inner, "get_state", None):
            copier = Copier(self.env, inner, (), self._moments())
            if not copier.needless:
                self._copier, held = copier, [inner]
                self.probes = [partial(_on_innermost, probe) for probe in self.probes]
        self._counters = Counters(held, self._moments())

    def _moments(self) -> Iterator[None]:
        """Play at random, and yield now and then so that the caller can look at the attributes.

        The last pause comes after a reset.
        """
        for episode, steps in enumerate(_WATCHED):
            self.real_reset(episode)
            yield
            moves = self.random_moves(stream(0, "watch", episode), min(steps, self.limit or steps))
            for time, move in enumerate(moves, 1):
                outcome = self.play(*move)
                over = outcome.terminated or outcome.truncated
                if over or time.bit_count() == 1 or time == len(moves):
                    yield
                if over:
                    break
        self.real_reset(0)
        yield


def _on_innermost(probe: Callable[[Any], Any], state: list[Any]) -> list[Any] | None:
    """Apply a probe to the author's part of a state that also holds wrappers' attributes."""
    return None if (probed := probe(state[-1])) is None else [*state[:-1], probed]

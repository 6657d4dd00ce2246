"""A user's Gymnasium environment, checked, and with its state and randomness in our hands."""

from collections.abc import Callable, Hashable, Iterator, Mapping
from copy import deepcopy
from functools import partial
from itertools import cycle, islice
from typing import Any, NamedTuple

import numpy as np

from qpwm.errors import QpwmError
from qpwm.streams import stream, uniform
from qpwm.tasks.adapters.copying import BOOKKEEPING, Copier, layers
from qpwm.tasks.adapters.counters import Counters
from qpwm.tasks.adapters.families import family_of
from qpwm.tasks.adapters.sources import make_environment
from qpwm.tasks.adapters.spaces import Actions, Observations
from qpwm.tasks.adapters.states import GENERATORS, key_of, some_numbers

_SPREADER = 0x9E3779B97F4A7C15F39CC0605CEDC835  # odd, so that no two draws give one seed
_CHECKED_EPISODES, _REPEATED_STEPS, _WATCHED_EPISODES = 20, 3000, 8


class Step(NamedTuple):
    state: Any  # may be the environment's own, which its next step changes
    observation: np.ndarray  # flat
    reward: float
    ended: bool
    success: bool

    @property
    def key(self) -> Hashable:
        return key_of(self.state), self.observation.tobytes(), self.ended, self.success


class Environment:
    """An action is one of ours: see `Actions`. A draw in [0, 1) seeds one call."""

    def __init__(self, source: str, arguments: Mapping[str, Any]) -> None:
        self.source, self.has_success = source, False
        self.env = env = make_environment(source, arguments)
        self.actions = Actions(source, getattr(env, "action_space", None))
        self.observations = Observations(source, getattr(env, "observation_space", None))
        self.family = family_of(env)
        # Only if no wrapper could draw, or change an action, is a family's `certain` still true.
        self._unwrapped = all(isinstance(one, BOOKKEEPING) for one in list(layers(env))[:-1])

        def method(name: str) -> Any:
            return env.get_wrapper_attr(name) if env.has_wrapper_attr(name) else None

        self.probes: list[Callable[[Any], Any]] = [
            lambda state: state,
            *(method("probes") or list)(),
        ]
        self._redraw = method("redraw_unseen") or tuple
        self._taken: list[tuple[Any, tuple[Any, float], Step, bool]] = []
        env.reset(seed=0)
        self._bits = np.random.PCG64(0)
        self._rng, self._seeded = np.random.Generator(self._bits), self._bits.state
        self._legacy_rng = np.random.RandomState(self._bits)
        env.np_random, self._certain, self._legacy = self._rng, False, False
        self._trace = np.random.MT19937(0)
        for attributes in (layer.__dict__ for layer in layers(env)):
            attributes.update(
                {k: self._ours(v) for k, v in attributes.items() if isinstance(v, GENERATORS)}
            )

        self.horizon = self._stated_limit()  # the family's, or its own limit if that is sooner
        self._get, self._set = method("get_state"), method("set_state")
        self._described = self._get
        self._copier: Copier | None = None
        self._counters: Counters | None = None
        if self._get and self._set:
            self._own_state()
        else:
            inner = self.family if self.family.own_state else None
            self._copier = Copier(env, inner, self.family.ignored, self._moments())
        if self._copier:
            self._get, self._set = self._copier.get_state, self._copier.set_state
        generators: list[Any] = []
        key_of(first := self._get(), generators)
        self._hunts = any(one is not self._rng for one in generators)
        if self._hunts:
            self.restore(self.copy(first))

    @property
    def copied(self) -> bool:
        return self._copier is not None

    @property
    def drew(self) -> bool:
        """Whether the last call's outcome may have depended on its draw."""
        return not self._certain and self._bits.state["state"] != self._seeded["state"]

    @property
    def particles(self) -> int | None:
        """The family's, unless a wrapper may hide something."""
        return self.family.particles if self._unwrapped else None

    def copy(self, state: Any) -> Any:
        """Any generator in it becomes ours."""
        found: list[Any] = [self._rng]
        if self._hunts:
            key_of(state, found)
        return deepcopy(state, {id(one): self._ours(one) for one in found})

    def kept(self, step: Step) -> Step:
        return step._replace(state=self.copy(step.state))

    def numbers(self) -> list[float]:
        """Of the present state, by its author's own `get_state` if there is one."""
        return some_numbers((self._described or self._get)())

    def all_numbers(self) -> list[float]:
        """Also those that are copied, since an author's `get_state` may round."""
        return some_numbers([self._get(), self._described and self._described()])

    def reset(self, draw: float) -> Step:
        self._seed(draw)
        found = self.env.reset()
        if not isinstance(found, tuple) or len(found) != 2:
            raise QpwmError(f"{self.source}: reset() must return (observation, info).")
        return Step(self._get(), self.observations.flat(found[0]), 0.0, False, False)

    def traced_reset(self, words: list[int]) -> tuple[Step, int]:
        """A reset whose random numbers come one by one from 624 words; and the next of those."""
        state: Any = {"key": words, "pos": 0}  # a list is read faster than an array
        self._trace.state = {"bit_generator": "MT19937", "state": state}
        self._draw_from(self._trace)
        try:
            return self.reset(0), int(self._trace.random_raw())  # its `state` is slow to read
        finally:
            self._draw_from(self._bits)

    def restore(self, state: Any) -> None:
        """The environment may keep and change it."""
        if self._counters:
            self._counters.put_back()
        self._set(state)

    def step(self, state: Callable[[], Any], action: Any, draw: float) -> Step:
        """From a fresh copy of a state."""
        self.restore(state())
        step, truncated = self._go_on(action, draw)
        if truncated:  # by a counter outside the state, unless it happens again after a reset
            self.env.reset()
            self.restore(state())
            step, truncated = self._go_on(action, draw)
        return step._replace(ended=True) if truncated else step

    def after(self, step: Step, action: Any, draw: float) -> Step:
        return self.step(partial(self.copy, step.state), action, draw)

    def play(self, action: Any, draw: float) -> tuple[Any, float, bool, bool, bool]:
        """From wherever it is: its own observation, the reward, terminated, truncated, success."""
        self._seed(draw)
        self.family.before_step()
        self._redraw()
        own = self.actions.own(action)
        self._certain = self._unwrapped and self.family.certain(own)
        found: Any = self.env.step(own)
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
        success = info.get("success", info.get("is_success"))
        self.has_success |= success is not None
        return seen, float(reward), bool(terminated), bool(truncated), bool(success)

    def checked_play(self, horizon: int) -> list[list[Step]]:
        """Random episodes, whose steps are then repeated from their saved states, many times."""
        episodes, self._taken = [], []
        for episode in range(_CHECKED_EPISODES):
            draws, moves = self._random(stream(0, "check"), episode, horizon)
            steps, truncated = [self.kept(self.reset(draws[0]))], False
            self._expect(steps[0], self.reset(draws[0]), "reset")
            while len(steps) <= horizon and not (steps[-1].ended or truncated):
                step, truncated = self._go_on(*(move := (moves[len(steps)], draws[len(steps)])))
                steps.append(self.kept(step))
                self._taken.append((steps[-2].state, move, steps[-1], truncated))
            episodes.append(steps)
        self.check_again(len(self._taken) if self._copier else _REPEATED_STEPS)
        if any(probe(self.copy(episodes[0][0].state)) is None for probe in self.probes[1:]):
            raise QpwmError(f"{self.source}: a probe must return the state that it leaves.")
        return episodes

    def check_again(self, count: int = 200) -> None:
        """After any long use too, in which something outside the state may have changed."""
        for state, move, after, truncated in islice(cycle(self._taken[::-1]), count):
            again = self.step(partial(self.copy, state), *move)
            ended = again.ended if truncated else after.ended
            self._expect(after._replace(ended=ended), again, "step from a saved state")
        if altered := self._copier and self._copier.altered():
            raise QpwmError(
                f"{self.source} cannot be copied faithfully: its attribute '{altered[0]}' changes "
                "too seldom for random play to show it. Give it get_state() and set_state(state)."
            )

    def _stated_limit(self) -> int:
        names = "_max_episode_steps", "max_episode_length"
        limits = [vars(layer).get(name) for layer in layers(self.env) for name in names]
        return min(limit for limit in (*limits, self.family.longest) if limit)

    def _own_state(self) -> None:
        """Wrappers that remember something, such as a stack of frames, are copied around it."""
        inner, held = self.env.unwrapped, list(layers(self.env))
        if not self._unwrapped and self._get == getattr(inner, "get_state", None):
            copier = Copier(self.env, inner, (), self._moments())
            if not copier.needless:
                self._copier, held = copier, [inner]
                self.probes = [partial(_on_innermost, probe) for probe in self.probes]
        self._counters = Counters(held, self._moments())

    def _draw_from(self, bits: np.random.BitGenerator) -> None:
        """The generators stay the same objects, since the environment may hold them anywhere."""
        np.random.Generator.__init__(self._rng, bits)
        if self._legacy:
            np.random.RandomState.__init__(self._legacy_rng, bits)

    def _ours(self, generator: Any) -> Any:
        if isinstance(generator, np.random.Generator):
            return self._rng
        self._legacy = True
        return self._legacy_rng

    def _random(self, key: int, episode: int, horizon: int) -> tuple[np.ndarray, list[Any]]:
        """Each step's draw and action."""
        draws, *entries = uniform(
            key, episode, *np.ogrid[: 2 + self.actions.bounds.shape[1], : horizon + 1]
        )
        return draws, list(map(self.actions.at, np.transpose(entries)))

    def _moments(self) -> Iterator[None]:
        """It also notes a step at which the environment always truncates."""
        cuts, longest = [], 0
        for episode in range(_WATCHED_EPISODES):
            draws, moves = self._random(stream(0, "watch"), episode, self.horizon)
            self._seed(draws[0])
            self.env.reset()
            yield
            for time in range(1, len(draws)):
                terminated, truncated = self.play(moves[time], draws[time])[2:4]
                over, longest = terminated or truncated, max(longest, time)
                cuts += [time] * (truncated and not terminated)
                if over or time.bit_count() == 1 or time == len(draws) - 1:
                    yield
                if over:
                    break
        if len(cuts) > 2 and min(cuts) == longest:
            self.horizon = longest
        self.env.reset()
        yield

    def _go_on(self, action: Any, draw: float) -> tuple[Step, bool]:
        """The step, and whether it was truncated."""
        seen, reward, terminated, truncated, success = self.play(action, draw)
        return Step(
            self._get(), self.observations.flat(seen), reward, terminated, success
        ), truncated

    def _seed(self, draw: float) -> None:
        """Several times as fast as making a generator."""
        self._seeded["state"]["state"] = int(draw * 2**53) * _SPREADER % 2**128
        self._certain = False
        self._bits.state = self._seeded
        if self._legacy:  # it keeps a second normal number for the next call
            np.random.RandomState.__init__(self._legacy_rng, self._legacy_rng._bit_generator)

    def _expect(self, first: Step, second: Step, call: str) -> None:
        if not np.isfinite(first.observation).all() or not np.isfinite(first.reward):
            raise QpwmError(f"{self.source} gave an observation or a reward that is not finite.")
        if (first.key, first.reward) != (second.key, second.reward):
            fields = zip(Step._fields[::-1], first[::-1], second[::-1], strict=True)
            name, a, b = next(one for one in fields if key_of(one[1]) != key_of(one[2]))
            advice = "let get_state() hold all that step() reads"
            if self._copier:
                advice = "keep all that step() reads in its attributes, or add get_state, set_state"
            raise QpwmError(
                f"{self.source} does not repeat itself: the same {call} gave {name} = {a!r:.200} "
                f"once, and then {b!r:.200}. Take all random numbers from self.np_random, carry "
                f"nothing over from one episode to the next, and {advice}."
            )


def _on_innermost(probe: Callable[[Any], Any], state: list[Any]) -> list[Any] | None:
    return None if (probed := probe(state[-1])) is None else [*state[:-1], probed]

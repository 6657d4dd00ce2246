"""Small tasks with a cue to remember, most of which once got a wrong number."""

import gymnasium
import numpy as np
from gymnasium import spaces


class Cue(gymnasium.Env):
    """A cue, some blank steps, and a choice that pays if it matches the cue."""

    observation_space, action_space = spaces.Box(-1, 1, (2,)), spaces.Discrete(2)
    delay, chance = 5, 0.5

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cue, self.time = int(self.np_random.random() < self.chance), 0
        return self.shown(), {}

    def step(self, action):
        last = self.time == self.delay
        reward = self.pay(action, last)
        self.time += 1
        return self.shown(), reward, last, False, {}

    def shown(self):
        return np.float32([0 if self.time else 2 * self.cue - 1, self.time == self.delay])

    def pay(self, action, last):
        return float(last and action == self.cue)


def variant(base=Cue, **changes):
    return type("Variant", (base,), changes)


class Penalty(Cue):
    """A third action, which good play never takes, is ruinous at every other step."""

    action_space = spaces.Discrete(3)

    def pay(self, action, last):
        return -1000.0 if action == 2 and self.time % 2 == 0 else super().pay(action, last)


class Fee(Cue):
    def pay(self, action, last):
        return super().pay(action, last) - 101 * last


class RareLoss(Cue):
    delay = 3

    def pay(self, action, last):
        return super().pay(action, last) - 1e5 * (self.np_random.random() < 1e-3)


class Dense(Cue):
    """Every step pays far more than the choice does, for an action that needs no memory."""

    def pay(self, action, last):
        return super().pay(action, last) if last else 100.0 * (action == 0)


class DefaultSeed(Cue):
    def reset(self, seed=0, options=None):
        return super().reset(seed=seed)


class FallbackSeed(Cue):
    def reset(self, *, seed=None, options=None):
        return super().reset(seed=42 if seed is None else seed)


class OwnGenerator(Cue):
    def reset(self, *, seed=None, options=None):
        self.rng = np.random.default_rng(seed)
        self.cue, self.time = int(self.rng.integers(2)), 0
        return self.shown(), {}


class CountsEpisodes(Cue):
    episodes = 0

    def reset(self, **given):
        self.episodes += 1
        return super().reset(**given)


class Masked(Cue):
    action_space = spaces.Discrete(3)

    def action_masks(self):
        return [True, True, self.time == 2]

    def step(self, action):
        assert self.action_masks()[action], "an illegal move"
        return super().step(action)


class Match(Cue):
    """The choice shows a probe, and pays for saying whether that is the cue."""

    probe_at = 5

    def reset(self, *, seed=None, options=None):
        gymnasium.Env.reset(self, seed=seed)
        self.probe = int(self.np_random.integers(2))
        return super().reset()

    def shown(self):
        return super().shown() + np.float32(
            [(2 * self.probe - 1) * (self.time == self.probe_at), 0]
        )

    def pay(self, action, last):
        return float(last and action == (self.cue == self.probe))


class Echo(Cue):
    """Its last observation shows the cue again, so predicting observations takes memory too."""

    delay = 2

    def shown(self):
        return super().shown() + np.float32([(2 * self.cue - 1) * (self.time > self.delay), 0])


class Corridor(Cue):
    """It has to walk to the choice, and a bump into a wall costs a little."""

    action_space, delay = spaces.Discrete(3), 4

    def step(self, action):
        if self.time == self.delay and action < 2:
            return super().step(action)
        self.time = min(self.delay, self.time + (action == 2))
        return self.shown(), -0.1 * (action < 2), False, False, {}


class HiddenSign(gymnasium.Env):
    """It pays for the sign of a number of which it shows `show(x)`, and some other numbers."""

    action_space, others, steps = spaces.Discrete(2), 0, 1
    show = staticmethod(abs)

    def __init__(self):
        self.observation_space = spaces.Box(-1, 1, (1 + self.others,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x, self.rest = self.np_random.uniform(-1, 1), self.np_random.random(self.others)
        self.time = 0
        return np.float32([self.show(self.x), *self.rest]), {}

    def step(self, action):
        self.time += 1
        seen = np.float32([self.show(self.x), *self.rest])
        return seen, float(action == (self.x > 0)), self.time == self.steps, False, {}

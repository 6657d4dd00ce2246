"""A task that is not finite: hold a boat near 0 in a hidden current, with a noisy position."""

import gymnasium
import numpy as np


class Drift(gymnasium.Env):
    action_space = gymnasium.spaces.Discrete(3)  # row left, rest, row right
    observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (1,))

    def get_state(self):
        return self.position, self.current

    def set_state(self, state):
        self.position, self.current = state

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.position, self.current = 0.0, self.np_random.uniform(-0.4, 0.4)
        return self.observe(), {}

    def step(self, action):
        self.position += self.current + 0.5 * (action - 1)
        return self.observe(), -abs(self.position), False, False, {}

    def observe(self):
        return np.array([self.position + self.np_random.normal(0, 0.2)], np.float32)

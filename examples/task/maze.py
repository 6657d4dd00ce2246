"""A finite task: read a sign, walk down a slippery corridor, and turn the way that it pointed."""

import gymnasium

BLANK, SIGN_LEFT, SIGN_RIGHT, JUNCTION = range(4)
LEFT, RIGHT, FORWARD = range(3)


class Maze(gymnasium.Env):
    action_space = gymnasium.spaces.Discrete(3)
    observation_space = gymnasium.spaces.Discrete(4)

    def __init__(self, length=3):
        self.length = length

    def get_state(self):
        return self.position, self.side

    def set_state(self, state):
        self.position, self.side = state

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.position, self.side = 0, int(self.np_random.integers(2))
        return self.observe(), {}

    def step(self, action):
        ended = self.position == self.length and action != FORWARD
        won = ended and action == self.side
        if action == FORWARD and self.position < self.length:
            self.position += int(self.np_random.random() < 0.9)
        return self.observe(), float(won), ended, False, {"success": won}

    def observe(self):
        if self.position == 0:
            return SIGN_LEFT + self.side
        return JUNCTION if self.position == self.length else BLANK


class ProbedMaze(Maze):
    """No action leads back to the sign, so ordinary tests cannot see the side. A probe can."""

    def probes(self):
        return [lambda state: (0, state[1])]


def walk(observation, rng):
    """A replay policy: to the junction, and then either way."""
    return rng.choice([LEFT, RIGHT]) if observation == JUNCTION else FORWARD

"""A policy on the last few observations. The stack is its state.

qpwm diagnose frame_stack.py:agent popgym-RepeatPreviousEasy-v0
"""

import numpy as np


class FrameStack:
    def __init__(self, policy, frames, encode):
        self.policy, self.frames, self.encode = policy, frames, encode

    def initial(self):
        return np.zeros((self.frames, 4))

    def step(self, state, observation, action, reward):
        stack = np.vstack([state[1:], self.encode(observation)])
        return stack, self.policy(stack)


# The task asks for the suit that was shown three steps before, so four frames are enough.
agent = FrameStack(lambda stack: stack[0].argmax(), 4, lambda suit: np.eye(4)[suit])

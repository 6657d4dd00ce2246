"""Agents for the tasks of `cues`, whose faults are known because they are written out."""

import numpy as np


class Rememberer:
    """Keeps the cue and a count of its steps, walks on with action `walk`, and names the cue."""

    def __init__(self, reset_every=10**9, fade=1.0, blind=False, heedless=False, walk=0):
        self.reset_every, self.fade, self.walk = reset_every, fade, walk
        self.blind, self.heedless = blind, heedless

    def initial(self):
        return {"cue": np.zeros(1), "time": 0}

    def step(self, state, observation, action, reward):
        kept = self.fade * state["cue"] * (state["time"] % self.reset_every > 0)
        cue = kept if self.blind or not observation[0] else observation[:1].astype(float)
        named = int(cue[0] > 0.01 and not self.heedless)
        return {"cue": cue, "time": state["time"] + 1}, named if observation[1] else self.walk


class Constant:
    def __init__(self, action):
        self.action = action

    def initial(self):
        return np.zeros(2)

    def step(self, state, observation, action, reward):
        return state, self.action

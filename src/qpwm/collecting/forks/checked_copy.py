"""Our checked copy of a task as a plain environment, so that it can be forked like any other."""

from typing import Any

import gymnasium
import numpy as np

from qpwm.tasks.sampled.simulator import Sampled
from qpwm.tasks.sampled.starts import started


class CheckedCopy(gymnasium.Env):
    """Its episodes start at the resets that the filter searches, which a real seed's might miss."""

    def __init__(self, simulator: Sampled) -> None:
        self._copy, self._starts = simulator.session.env, simulator.session.draws
        self.action_space = self._copy.actions.space
        self.observation_space = self._copy.observations.space
        if self._copy.masked:
            self.action_masks = self._copy.env.get_wrapper_attr("action_masks")

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict]:
        self._luck = np.random.default_rng(seed)
        first, _ = started(self._copy, float(self._luck.choice(self._starts)))
        return self._copy.observations.native(first.observation), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict]:
        outcome = self._copy.play(self._copy.actions.ours(action), self._luck.random())
        return outcome.seen, outcome.reward, outcome.terminated, outcome.truncated, {}

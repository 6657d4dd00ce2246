"""The random policy's values stand in for Q*, as for any black box."""

from dataclasses import dataclass, replace
from functools import partial
from time import perf_counter

import numpy as np

from qpwm.config.settings import OracleSettings, ResponseSettings
from qpwm.errors import Inapplicable
from qpwm.streams import stream
from qpwm.tasks.collection import random_histories
from qpwm.tasks.episodes import Histories, play, random_play
from qpwm.tasks.sampled.beliefs import PathPosteriors, path_posteriors
from qpwm.tasks.sampled.simulator import Sampled
from qpwm.tasks.sampled.tests import Programs, held_actions, mean_reports, random_actions
from qpwm.tasks.simulator import frame_name, unscaled
from qpwm.tasks.task import FilterCheck, Progress, Split, Task, Write
from qpwm.tasks.values import ActionValues, Valued, told_history

_VALUED, _VALUE_ROLLOUTS = 100, 64  # histories searched for misses, and the rollouts of each
_AT_ONCE = 20  # histories, between two calls of `write`


@dataclass(frozen=True)
class SampledTask(Task):
    simulator: Sampled
    tests: Programs

    ends_at_horizon = True

    def posteriors(
        self,
        histories: Histories,
        particles: int = 0,
        key: int = 0,
        codes: np.ndarray | None = None,
        progress: Progress = iter,
    ) -> PathPosteriors:
        if not particles:
            raise Inapplicable("This task has no exact filter. Give a number of --particles.")
        return path_posteriors(
            self.simulator, histories, particles, key, progress(range(len(histories)))
        )

    def check_filter(self, histories: Histories, posteriors: PathPosteriors) -> FilterCheck:
        """Its note is of the posteriors that this process worked out last."""
        sure = self.simulator.session.too_sure
        note = (
            f"The beliefs of {sure:,} of {len(histories):,} histories may be too sure of what the "
            "reset hid: their observations mix several of its random numbers, or it takes more "
            "than 624. Histories that should be alike may then be far apart."
        )
        return FilterCheck(int((posteriors.lost_at >= 0).sum()), note if sure else "")

    def belief_latents(self, posteriors: PathPosteriors) -> np.ndarray:
        return posteriors.means

    def running(
        self, logs: Histories, posteriors: PathPosteriors
    ) -> tuple[Histories, PathPosteriors]:
        lost_at = np.where(posteriors.ended, -1, posteriors.lost_at)
        cut = logs.prefixes(np.arange(len(logs)), logs.lengths - posteriors.ended)
        return cut, replace(posteriors, lost_at=lost_at)

    def unexplained(self, posteriors: PathPosteriors) -> list[tuple[int, int, bool]]:
        lost = enumerate(posteriors.lost_at.tolist())
        return [(row, step, not self.simulator.bandwidth) for row, step in lost if step >= 0]

    def build_responses(
        self,
        posteriors: PathPosteriors,
        settings: ResponseSettings,
        key: int,
        write: Write,
        threads: int = 1,
    ) -> int:
        """It counts no steps, since most are shared."""
        for first in range(0, len(posteriors), _AT_ONCE):
            rows = range(first, min(first + _AT_ONCE, len(posteriors)))
            states = (posteriors.states(self.simulator.session.env, h) for h in rows)
            found = [
                self.tests.responses(self.simulator, one, settings.rollouts, key) for one in states
            ]
            write(slice(rows.start, rows.stop), np.array(found))
        self.simulator.session.env.check_again()
        return 0

    def action_values(
        self, histories: Histories, settings: OracleSettings | None = None, key: int = 0
    ) -> ActionValues:
        return self._values(
            self.posteriors(histories, _VALUE_ROLLOUTS, stream(key, "particles")), key
        )

    def valued_beliefs(
        self, responses: ResponseSettings, histories: int, particles: int, key: int
    ) -> Valued:
        task = self.simulator
        drawn = random_histories(task, min(histories, _VALUED), stream(key, "histories"))[0]
        posteriors = self.posteriors(drawn, particles, stream(key, "particles"))
        profiles = self.profiles(posteriors, responses, stream(key, "responses"))
        vectors = task.action_bounds.size > 0
        names = (
            list(map(frame_name, unscaled(held_actions(task), task.action_bounds)))
            if vectors
            else task.action_names
        )
        told = partial(told_history, drawn, None if vectors else names)
        return Valued(profiles, self._values(posteriors, key), "random-policy", told, names)

    @property
    def steps_per_rollout(self) -> int:
        return self.simulator.horizon

    def step_seconds(self) -> float:
        began = perf_counter()
        played = play(self.simulator, random_play(self.simulator, 0), 20, 0)
        return (perf_counter() - began) / len(played.rewards) / 4  # a rollout copies no state

    def _values(self, posteriors: PathPosteriors, key: int) -> ActionValues:
        """Each first action is followed by the same random sequences."""
        task, firsts = self.simulator, held_actions(self.simulator)
        later = random_actions(task, max(2, _VALUE_ROLLOUTS // len(firsts)), stream(key, "values"))
        programs = np.repeat(later[None], len(firsts), 0)
        programs[:, :, 0] = firsts[:, None]
        values, no_probe = [], np.zeros(len(later), int)
        for h in range(len(posteriors)):
            states = posteriors.states(task.session.env, h)
            values.append(
                [mean_reports(task, one, no_probe, states, 1, key)[:, 0].mean() for one in programs]
            )
        return ActionValues(np.array(values), 1, np.nan)


@dataclass(frozen=True)
class SampledSplit(Split):
    """Its only reference policy is the random one."""

    simulator: Sampled
    prior: Sampled

"""Short timings of one domain's stages, at a target's own sizes."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

import numpy as np
import torch

from qpwm.analysis.monte_carlo_oracle import monte_carlo_values
from qpwm.analysis.own_calibration import LIVE_BELIEFS
from qpwm.beliefs.live import KEPT
from qpwm.domains import load_domain
from qpwm.models.frozen import frozen
from qpwm.models.vae import train_vae
from qpwm.planning.agent import Agents
from qpwm.planning.planner import Planner
from qpwm.responses.building import build_profiles
from qpwm.responses.pairing import training_pairs
from qpwm.settings import Condition, FilterSettings, HistorySettings, Recipe, Settings, VaeSettings
from qpwm.simulation.collection import collect_replay
from qpwm.simulation.compiler import compile_task, compile_worlds
from qpwm.simulation.live import Live
from qpwm.simulation.simulator import look
from qpwm.simulation.systems import System
from qpwm.store.arrays import save
from qpwm.store.profiles import load_profiles, profile_writer
from qpwm.study.data import training_data
from qpwm.study.jobs import Job
from qpwm.study.layout import SWEEP, TERMINAL, Run, codes, updates
from qpwm.study.own_tasks import compile_own, live_seconds
from qpwm.training.trainer import Trainer

_WARM_UP_UPDATES = 100  # before planning is timed: a fresh model thinks that every episode ends
_SAMPLE_HISTORIES = 500
_PAIRING_GROWTH = 2  # k-means and all distances cost more per history at full size


class Timings:
    def __init__(self, settings: Settings, name: str, device: torch.device) -> None:
        self._settings, self._device = settings, device
        self._update_seconds, self._planner = cache(self._time_update), cache(self._warm_planner)
        self._action_seconds = cache(self._time_action)
        self._oracle_seconds = cache(self._time_oracle)
        self._live_seconds = cache(lambda: live_seconds(self._task))
        began = perf_counter()
        if name in settings.tasks:
            self._task, worlds, _ = compile_own(settings.tasks[name])
        else:
            self._task, worlds = compile_task(domain := load_domain(name)), compile_worlds(domain)
        self._n_splits, live = len(worlds.splits), isinstance(self._task.simulator, Live)
        self._data = training_data(self._task, _sampled(settings, live))
        self.data_seconds = perf_counter() - began
        with TemporaryDirectory() as folder:
            save(
                Path(folder, "replay"), collect_replay(self._task, settings.replay, 0, "train"), {}
            )
            self.data_bytes: float = _size(Path(folder))
            if live:
                self._time_live()
            else:
                self._time_profiles(Path(folder))
        if codes(name):
            self._time_vae()

    def training_seconds(self, stack: Sequence[Run]) -> float:
        # A CPU gains little from a larger stack, and timing it would take minutes.
        timed = len(stack) if self._device.type == "cuda" else min(3, len(stack))
        own = self._settings.definitions[stack[0].condition]  # its targets cost an update nothing
        seconds = self._update_seconds(Condition(own.objective, 1, own.backbone), timed)
        return seconds * len(stack) / timed * updates(self._settings, stack[0].domain)

    def evaluation_seconds(self, run: Run) -> float:
        splits = self._n_splits if run.series == TERMINAL else 1
        evaluation, earlier = self._settings.evaluation, self._settings.training.snapshots - 1
        earlier *= (splits if evaluation.curves == "all" else 1) * (run.series != SWEEP)
        return self._playing_seconds((splits + earlier) * evaluation.episodes)

    def audit_seconds(self, job: Job) -> float:
        """Of an audit's planning and Monte Carlo oracle. The rest of it takes seconds."""
        s, kind = self._settings, job.name.rpartition("/")[0]
        if job.domain in s.tasks:  # the solver takes seconds
            if not isinstance(live := self._task.simulator, Live):
                return 0
            steps = min(KEPT, s.beliefs.particles) * live.n_actions * live.horizon
            each = self._live_history_seconds() + steps * self._live_seconds().step
            return min(LIVE_BELIEFS, s.histories.heldout) * each
        episodes = {
            "audit/memory": s.memory.depth * s.evaluation.episodes,
            "audit/calibration": s.calibration.visits,
        }.get(kind, 0)
        seconds = self._playing_seconds(episodes * len(job.runs)) if episodes else 0
        if kind in ("oracle", "audit/calibration") and isinstance(self._task.simulator, System):
            seconds += self._oracle_seconds()
        return seconds

    def _time_oracle(self) -> float:
        section, histories = self._settings.oracle, self._data.supervision.histories
        short = replace(
            section,
            states=min(section.states, 100, len(histories)),
            iterations=min(section.iterations, 10),
        )
        seconds = seconds_of(lambda: monte_carlo_values(self._task.simulator, histories, short, 0))  # type: ignore[arg-type]
        return seconds * section.states * section.iterations / (short.states * short.iterations)

    def _playing_seconds(self, episodes: int) -> float:
        # A trained agent's episodes cannot be timed without training, so the replay's stand in.
        steps = self._data.experience.histories.lengths.mean() - 1
        return episodes * steps * self._action_seconds()

    def run_bytes(self) -> int:
        return (self._settings.training.snapshots + 1) * self._planner()[1]

    def _trainer(self, condition: Condition, n_seeds: int) -> Trainer:
        recipe = Recipe(condition, self._settings.model, self._settings.training)
        experience, supervision, _ = self._data
        return Trainer(recipe, range(n_seeds), experience, supervision, self._device)

    def _time_update(self, condition: Condition, n_seeds: int) -> float:
        trainer = self._trainer(condition, n_seeds)
        return _typical_seconds(lambda: trainer.update().cpu())

    def _warm_planner(self) -> tuple[Planner, int]:
        """A planner on a barely trained model, and the bytes of that model's weights."""
        trainer = self._trainer(Condition(None, 0), 1)
        for _ in range(min(_WARM_UP_UPDATES, self._settings.training.updates)):
            trainer.update()
        weights = {name: stack[0] for name, stack in trainer.learner.model.state_dict().items()}
        discount = self._settings.training.discount
        planner = Planner(frozen(weights), self._settings.planner, discount)
        return planner, sum(weight.nbytes for weight in weights.values())

    def _time_action(self) -> float:
        episodes = np.arange(min(25, self._settings.evaluation.episodes))
        first = self._data.supervision.histories.offsets[episodes % 2]
        frames = look(
            self._data.experience.bank, self._data.supervision.histories.observations[first]
        )
        planner = self._planner()[0]
        seconds = _typical_seconds(lambda: Agents(planner, len(episodes), 0).act(episodes, frames))
        return seconds / len(episodes)

    def _time_profiles(self, folder: Path) -> None:
        """Build, store and pair the sample's profiles, and scale them up."""
        settings, task, beliefs = self._settings, self._task, self._data.posteriors
        scale = (settings.histories.train + settings.histories.heldout) / len(beliefs)
        path, section = folder / "profiles", settings.responses
        with profile_writer(path, len(beliefs), task, section, {}) as write:
            first, later = (
                seconds_of(lambda: build_profiles(task, beliefs, section, 0, write))
                for _ in range(2)
            )
        self.data_seconds += 2 * first + scale * later  # each of two builds compiles its kernel
        self.data_bytes += scale * _size(path / "responses/c")
        if (profiles := load_profiles(path)).scalar:  # no two are equal, so all pairs are kept
            pairing = seconds_of(lambda: training_pairs(profiles, settings.pairs.groups, 0))
            self.data_seconds += _PAIRING_GROWTH * scale * pairing
            self.data_bytes += 4 * settings.histories.train**2

    def _live_history_seconds(self) -> float:
        s, each = self._settings, self._live_seconds()
        return each.filter * s.beliefs.particles + each.responses * s.responses.rollouts

    def _time_live(self) -> None:
        s = self._settings
        count = s.histories.train + s.histories.heldout
        self.data_seconds += count * self._live_history_seconds()
        self.data_bytes += 4 * s.histories.train**2 + count * 200 * s.responses.rollouts

    def _time_vae(self) -> None:
        section, experience = self._settings.vae, self._data.experience
        short = VaeSettings(min(section.frames, 10_000), 1)
        frames = experience.histories.observations
        seconds = seconds_of(lambda: train_vae(experience.bank, frames, short, 0))
        self.data_seconds += seconds * section.epochs * section.frames / short.frames


def _sampled(s: Settings, live: bool) -> Settings:
    """Settings for a little data. Steps of a live environment are timed apart."""
    count = min(s.histories.train, _SAMPLE_HISTORIES // (10 if live else 1))
    if live:
        responses = replace(s.responses, rollouts=min(s.responses.rollouts, 10))
        s = replace(s, beliefs=FilterSettings(20), responses=responses)
    return replace(s, histories=HistorySettings(count, 2))


def _size(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def seconds_of(work: Callable[[], object]) -> float:
    began = perf_counter()
    work()
    return perf_counter() - began


def _typical_seconds(work: Callable[[], object]) -> float:
    """The mean over a second, after two calls which warm up and capture any CUDA graph."""
    work(), work()
    times: list[float] = []
    while sum(times) < 1:
        times.append(seconds_of(work))
    return float(np.mean(times))

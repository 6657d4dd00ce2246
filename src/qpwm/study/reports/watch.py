"""One episode of an agent, rendered by the real environment, with the exact belief at each step."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from qpwm.envs import ENVS, load_domain
from qpwm.errors import QpwmError, nearest
from qpwm.streams import stream
from qpwm.study.agent.planning.cem import searcher
from qpwm.study.config.loading import load_settings
from qpwm.study.reports.animation import Moment, frames
from qpwm.study.storage.animations import save_gif
from qpwm.study.storage.runs import load_agent, load_run_settings
from qpwm.tasks.episodes import Policy, play
from qpwm.tasks.simulator import look
from qpwm.tasks.task import Split

BUILT_IN = "optimal", "simulator-cem", "random"


class Subject(NamedTuple):
    domain: str
    agent: str
    run: Path | None = None


def choose_subject(what: str, agent: str | None) -> Subject:
    if what in ENVS:
        if agent not in (None, *BUILT_IN):
            raise QpwmError(
                f"There is no agent '{agent}'. {nearest(agent or '', BUILT_IN)} "
                "For a trained one, give its folder in place of the domain."
            )
        return Subject(what, agent or "optimal")
    if not Path(what).is_dir():
        raise QpwmError(f"'{what}' is no domain and no run's folder. {nearest(what, ENVS)}")
    if agent:
        raise QpwmError("A run's folder has its own agent. Leave out --agent.")
    settings = load_run_settings(Path(what))
    if "task" in settings:
        raise QpwmError("watch draws built-in tasks only. Play yours with qpwm.load_agent.")
    return Subject(settings["domain"], settings["name"], Path(what))


def save_episode(out: Path, subject: Subject, split: str = "id", seed: int = 0) -> str:
    """As a GIF. Returns how the episode ended."""
    moments = play_episode(subject, split, seed)
    save_gif(out, list(frames(f"{subject.domain}, {split}: {subject.agent}", moments)))
    return moments[-1].caption


def play_episode(subject: Subject, split: str, seed: int) -> list[Moment]:
    domain = load_domain(name := subject.domain)
    splits = domain.compile_splits().splits
    if split not in splits:
        raise QpwmError(f"{name} has no split '{split}'. {nearest(split, splits)}")
    chosen = splits[split]
    episode = play(chosen.simulator, _policy(chosen, subject, seed), 1, stream(seed, "watch"))

    env = domain.make(split)
    env.render_mode, moments = "rgb_array", []
    ending = "success" if chosen.simulator.succeeded(episode.states[-1:]) else "no success"
    for time, (state, belief) in enumerate(domain.narrate(split, episode)):
        env.set_state(state)
        caption = f"step {time}, return {episode.rewards[: time + 1].sum():.2f}"
        moments.append(
            Moment(
                env.render(), belief, caption + f": {ending}" * (time == len(episode.states) - 1)
            )
        )
    return moments


def _policy(chosen: Split, subject: Subject, seed: int) -> Policy:
    if subject.run is None:
        s = load_settings()
        search = searcher(s.planner, key := stream(seed))
        return chosen.reference_policies(search, s.replay, s.training.discount, key)[subject.agent]
    trained, bank = load_agent(subject.run), chosen.simulator.observations
    return lambda time, episodes, _, seen: np.array([trained.act(look(bank, seen)[0])])

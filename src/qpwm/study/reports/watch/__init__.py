"""One episode of an agent, rendered by the real environment, with the exact belief at each step."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from qpwm.envs import ENVS, load_domain
from qpwm.errors import QpwmError, nearest
from qpwm.streams import stream
from qpwm.study.agent.planning.cem import searcher
from qpwm.study.config.loading import load_settings
from qpwm.study.reports.watch.frames import Moment, frames
from qpwm.study.storage.animations import save_gif
from qpwm.study.storage.runs import load_agent, load_run_settings
from qpwm.tasks.episodes import Policy, play
from qpwm.tasks.simulator import look
from qpwm.tasks.task import Split

BUILT_IN = "optimal", "simulator-cem", "random"


class Player(NamedTuple):
    """Who plays in which domain: a reference policy, or the trained agent in the folder `run`."""

    domain: str
    agent: str
    run: Path | None = None


def choose_player(what: str, agent: str | None) -> Player:
    """Work out who is to play from the arguments of `qpwm watch`: a domain or a run's folder."""
    if what in ENVS:
        if agent not in (None, *BUILT_IN):
            raise QpwmError(
                f"There is no agent '{agent}'. {nearest(agent or '', BUILT_IN)} "
                "For a trained one, give its folder in place of the task."
            )
        return Player(what, agent or "optimal")
    if not Path(what).is_dir():
        raise QpwmError(f"'{what}' is no task and no run's folder. {nearest(what, ENVS)}")
    if agent:
        raise QpwmError("A run's folder has its own agent. Leave out --agent.")
    settings = load_run_settings(Path(what))
    if "task" in settings:
        raise QpwmError("watch draws built-in tasks only. Play yours with qpwm.load_agent.")
    return Player(settings["domain"], settings["name"], Path(what))


def save_episode(out: Path, player: Player, split: str = "id", seed: int = 0) -> str:
    """Play one episode and save it as a GIF. Returns its last caption, which says how it ended."""
    moments = play_episode(player, split, seed)
    title = f"{player.domain}, {split}: {player.agent}"
    save_gif(out, list(frames(title, moments, load_domain(player.domain).make(split).COLOURS)))
    return moments[-1].caption


def play_episode(player: Player, split: str, seed: int) -> list[Moment]:
    """Play one episode in the simulator, and render each of its steps in the real environment."""
    domain = load_domain(player.domain)
    splits = domain.compile_splits().splits
    if split not in splits:
        raise QpwmError(f"{player.domain} has no split '{split}'. {nearest(split, splits)}")
    chosen = splits[split]
    episode = play(chosen.simulator, _policy_of(chosen, player, seed), 1, stream(seed, "watch"))

    env = domain.make(split)
    env.render_mode, moments = "rgb_array", []
    ending = "success" if chosen.simulator.succeeded(episode.states[-1:]) else "no success"
    for time, (state, belief) in enumerate(domain.narrate(split, episode)):
        env.set_state(state)
        caption = f"step {time}, return {episode.rewards[: time + 1].sum():.2f}"
        if time == len(episode.states) - 1:
            caption += f": {ending}"
        moments.append(Moment(env.render(), belief, caption))
    return moments


def _policy_of(chosen: Split, player: Player, seed: int) -> Policy:
    """Give the player's policy on a split: its trained agent's, or the named reference policy."""
    if player.run is None:
        settings, key = load_settings(), stream(seed)
        search, discount = searcher(settings.planner, key), settings.training.discount
        return chosen.reference_policies(search, settings.replay, discount, key)[player.agent]
    trained, bank = load_agent(player.run), chosen.simulator.observations
    return lambda time, episodes, _, seen: np.array([trained.act(look(bank, seen)[0])])

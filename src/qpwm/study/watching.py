"""One episode of an agent, rendered by the real environment, with the exact belief at each step."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from qpwm.analysis.yardsticks import yardsticks
from qpwm.beliefs.exact import BeliefGraph
from qpwm.beliefs.parameters import parameter_posteriors
from qpwm.config import load_settings
from qpwm.domains import DOMAINS, load_domain
from qpwm.errors import QpwmError, nearest
from qpwm.reporting.animation import Moment, frames
from qpwm.simulation.compiler import compile_split, compile_worlds
from qpwm.simulation.domain import ContinuousDomain, Domain
from qpwm.simulation.episodes import Episodes, Policy, play
from qpwm.simulation.simulator import look
from qpwm.simulation.streams import stream
from qpwm.simulation.systems import System
from qpwm.simulation.task import World
from qpwm.store.animations import save_gif
from qpwm.store.runs import load_agent, load_run_settings

BUILT_IN = "optimal", "simulator-cem", "random"


class Subject(NamedTuple):
    domain: str
    agent: str
    run: Path | None = None


def choose_subject(what: str, agent: str | None) -> Subject:
    if what in DOMAINS:
        if agent not in (None, *BUILT_IN):
            raise QpwmError(
                f"There is no agent '{agent}'. {nearest(agent or '', BUILT_IN)} "
                "For a trained one, give its folder in place of the domain."
            )
        return Subject(what, agent or "optimal")
    if not Path(what).is_dir():
        raise QpwmError(f"'{what}' is no domain and no run's folder. {nearest(what, DOMAINS)}")
    if agent:
        raise QpwmError("A run's folder has its own agent. Leave out --agent.")
    settings = load_run_settings(Path(what))
    if "task" in settings:
        raise QpwmError("watch draws the paper's tasks only. Play yours with qpwm.load_agent.")
    return Subject(settings["domain"], settings["name"], Path(what))


def save_episode(out: Path, subject: Subject, split: str = "id", seed: int = 0) -> str:
    """As a GIF. Returns how the episode ended."""
    moments = play_episode(subject, split, seed)
    save_gif(out, list(frames(f"{subject.domain}, {split}: {subject.agent}", moments)))
    return moments[-1].caption


def play_episode(subject: Subject, split: str, seed: int) -> list[Moment]:
    domain = load_domain(name := subject.domain)
    worlds = compile_worlds(domain).splits
    if split not in worlds:
        raise QpwmError(f"{name} has no split '{split}'. {nearest(split, worlds)}")
    world = worlds[split]
    episode = play(world.simulator, _policy(world, subject, seed), 1, stream(seed, "watch"))

    if isinstance(domain, ContinuousDomain):
        states: list[Any] = [(*state, time) for time, state in enumerate(episode.states)]
        beliefs = _parameter_beliefs(world, episode, domain.parameter_name)
    else:
        all_states = compile_split(domain, split)[1]
        states = [all_states[state] for state in episode.states]
        seen = world.simulator.observations[episode.histories.observations]
        beliefs = list(_described_beliefs(domain, split, episode, seen))

    env: Any = domain.make(split)
    env.render_mode, moments = "rgb_array", []
    ending = "success" if world.simulator.succeeded(episode.states[-1:]) else "no success"
    for time, (state, belief) in enumerate(zip(states, beliefs, strict=True)):
        env.set_state(state)
        caption = f"step {time}, return {episode.rewards[: time + 1].sum():.2f}"
        moments.append(
            Moment(env.render(), belief, caption + f": {ending}" * (time == len(states) - 1))
        )
    return moments


def _policy(world: World, subject: Subject, seed: int) -> Policy:
    if subject.run is None:
        s = load_settings()
        return yardsticks(world, s.planner, s.replay, s.training.discount, stream(seed))[
            subject.agent
        ]
    trained, bank = load_agent(subject.run), world.simulator.observations
    return lambda time, episodes, _, seen: np.array([trained.act(look(bank, seen)[0])])


def _parameter_beliefs(world: World, episode: Episodes, name: str) -> list[Mapping[str, float]]:
    assert isinstance(world.prior, System)
    lengths = np.arange(len(episode.states)) + 1
    prefixes = episode.histories.prefixes(np.zeros_like(lengths), lengths)
    labels = [f"{name} {value:g}" for value in world.prior.parameters]
    rows = parameter_posteriors(world.prior, prefixes).probabilities
    return [dict(zip(labels, row, strict=True)) for row in rows]


def _described_beliefs(
    domain: Domain, split: str, episode: Episodes, seen: np.ndarray
) -> Iterator[Mapping[str, float]]:
    prior, states = compile_split(domain, domain.splits[split].prior)
    graph, node = BeliefGraph(prior), BeliefGraph.BEFORE_START
    in_prior = {frame.tobytes(): i for i, frame in enumerate(prior.observations)}
    for action, frame, ended in zip(episode.histories.actions, seen, episode.terminal, strict=True):
        if not ended:  # the last belief of a running episode stays on show
            node = graph.update(node, action, in_prior[frame.tobytes()])
        belief: dict[str, float] = defaultdict(float)
        for state, chance in graph.beliefs[node].items():
            belief[domain.describe(states[state])] += chance
        yield belief

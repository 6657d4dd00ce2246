"""`qpwm.diagnose`: check its arguments, and ask its four questions in order."""

from collections.abc import Mapping
from contextlib import suppress
from copy import deepcopy
from functools import partial
from typing import Any

import numpy as np

from qpwm.collecting.forks.player import Player
from qpwm.collecting.forks.survey import is_image
from qpwm.collecting.progress import Bar
from qpwm.collecting.requested import RequestedTask, source_of
from qpwm.diagnosing.absence import is_luck, swap_casts_doubt, why_absent
from qpwm.diagnosing.agents import Stepper
from qpwm.diagnosing.choices import MOST_CHOICES, Step, choices_of
from qpwm.diagnosing.interventions import intervene
from qpwm.diagnosing.lockstep import Lockstep
from qpwm.diagnosing.playing import Played, play
from qpwm.diagnosing.report import Curves, Report
from qpwm.diagnosing.tracing import Point, Readings, Trace, traces_of
from qpwm.diagnosing.verdict import ABSENT, UNMEASURED, Figures, Shares
from qpwm.diagnosing.wiring import Wiring, wiring_of
from qpwm.envs import ENVS, environment_id
from qpwm.errors import QpwmError, check_whole
from qpwm.scoring.evidence import Estimate, Evidence
from qpwm.streams import stream

_STEPS, _IMAGE_STEPS = 80_000, 30_000
_BATCH = 32  # environments that are played side by side
_SB3 = "stable_baselines3.", "qpwm.sb3"  # the modules of the agents that are adapted
_NAMED = 6  # steps that a note lists


def diagnose(
    agent: Any,
    task: Any,
    *,
    steps: int | None = None,
    seed: int = 0,
    arguments: Mapping[str, Any] | None = None,
    progress: bool = True,
) -> Report:
    """Play an agent, fork its episodes, and say whether and where its memory fails.

    It asks whether memory is needed at the agent's choices, whether the state stores what they
    depend on, whether the actions use that, and whether the state causes the return.

    Args:
        agent: A RecurrentPPO, or any object with the methods `initial()`, which gives a state, and
            `step(state, observation, action, reward)`, which gives the next state and an action.
            A state is an array or a tensor, or a tuple or a dict of them. The observation is the
            environment's own. The action and reward led to it, and are None and 0 at the start.
            If it has `step_many`, that is given lists of those four, and gives lists of the two.
        task: A built-in name; a Gymnasium id, environment, class or factory; or `file.py:Name`.
            `reset(seed)` and the same actions must repeat an episode.
        steps: About how many simulator steps to spend. By default it is 80,000, or 30,000 with
            images. It takes more where they are cheap, or where no need of memory shows.
        seed: Chooses the episodes. An agent's own random draws are not seeded.
        arguments: Keywords for an id, a class or a factory.
        progress: Show a progress bar.

    Raises:
        QpwmError: The task cannot be used; or the agent raises, or gives an action outside the
            space, at a step that the message names.
    """
    check_whole("seed", seed, 0)
    if steps is not None:
        check_whole("steps", steps, 100)
    if not isinstance(arguments, Mapping | None):
        raise QpwmError(f"arguments must be a dict of keywords, not {arguments!r}.")
    with source_of(task) as source, Bar(progress) as bar:
        source = environment_id(source) if source in ENVS else source
        requested = RequestedTask(source, dict(arguments or {}), None, "control")
        if requested.is_tables:
            raise QpwmError(f"{requested.name} is no environment. Give a Gymnasium one to play.")
        player = requested.player
        bar.name = player.name = requested.name if isinstance(task, str) else _name_of(player.env)
        stepper = Stepper(_adapted(agent, player), player.actions)
        lockstep = Lockstep(stepper, _players(requested, stepper.takes_batches), bar)
        budget = steps or (_IMAGE_STEPS if is_image(player) else _STEPS)
        return _diagnosed(lockstep, budget, stream(seed, "diagnose"))


def _name_of(env: Any) -> str:
    """Name an environment by its id, or else by its class."""
    return env.unwrapped.spec.id if env.unwrapped.spec else type(env.unwrapped).__name__


def _adapted(agent: Any, player: Player) -> Any:
    """Give an agent of Stable-Baselines3 its adapter for this task, and any other as it is."""
    if not any(kind.__module__.startswith(_SB3) for kind in type(agent).__mro__):
        return agent
    from qpwm.sb3 import Agent

    adapter = agent if isinstance(agent, Agent) else Agent(agent)
    return adapter.on(player.name, player.observations.space, player.actions.space)


def _players(requested: RequestedTask, several: bool) -> list[Player]:
    """Give the task's player, and if asked for, others like it as far as they can be made."""
    players = [requested.player]
    with suppress(Exception):  # one that cannot be made twice or copied is played alone
        while several and len(players) < _BATCH:
            env = requested.make()
            if env.unwrapped is requested.player.env.unwrapped:
                env = deepcopy(env)
            players.append(Player(requested.player.name, env))
    return players


def _diagnosed(lockstep: Lockstep, budget: int, key: int) -> Report:
    """Measure an agent with about `budget` steps, and judge it."""
    rng = np.random.default_rng(stream(key, "interventions"))
    episodes = play(lockstep, MOST_CHOICES * max(1, budget // _STEPS), budget // 5, key)
    choices, played_on = choices_of(lockstep, episodes, budget // 2, key)
    readings = Readings(lockstep.player, episodes, choices) if choices else None
    readings = None if readings is None or readings.stakes.too_few else readings
    lockstep.bar.start("reading its states", 1)
    traces = traces_of(readings) if readings else []
    shares = Shares(readings, traces) if readings else None

    delay = shares.trace.delay if shares and shares.has_cue else None
    steps = [Step(*choice[:2]) for choice in choices] if readings else _anywhere(episodes, rng)
    leads = [] if delay is None else [delay // 2, delay]
    costs = intervene(lockstep, episodes, steps, leads, budget // 3, rng)

    figures, curves = Figures(), []
    undoes = played_on and shares is not None and shares.miss_swaps(costs)
    if readings and shares and shares.pays(costs) and not undoes:
        luck = partial(is_luck, lockstep, episodes, readings, readings.earned, budget, key)
        finding, figures = shares.finding(luck), shares.figures
        shown = dict.fromkeys([traces[0], shares.trace] if shares.has_cue else traces[:1])
        curves = [_curves(trace, readings.numbers, shares.ceiling) for trace in shown]
    elif costs.swap_matters:
        finding = shares.finding_by_swaps(costs) if shares else UNMEASURED
        figures = Figures(at_stake=costs.moved, used=costs.one_way)
    else:
        reason = why_absent(lockstep, episodes, readings, len(choices), budget, key)
        finding = ABSENT["few" if swap_casts_doubt(reason, costs.swap, readings) else reason]

    wiring = wiring_of(lockstep.stepper, episodes)
    returns = np.array([sum(episode.rewards) for episode in episodes])
    return Report(
        *finding,
        **figures._asdict(),
        lost_after=shares.lost_after if shares and finding.verdict == "lost" else None,
        delay=delay,
        curves=curves,
        notes=_notes(wiring),
        resets=wiring.resets,
        swap_cost=costs.swap,
        wipe_costs=costs.wipes,
        task=lockstep.bar.name,
        episodes=len(episodes),
        choices=len(choices),
        simulator_steps=lockstep.steps,
        mean_return=Evidence(np.arange(len(returns))).mean(returns),
    )


def _anywhere(episodes: list[Played], rng: np.random.Generator) -> list[Step]:
    """Choose one step of each episode."""
    return [Step(number, int(rng.integers(len(one)))) for number, one in enumerate(episodes)]


def _curves(trace: Trace, numbers: np.ndarray, ceiling: np.ndarray) -> Curves:
    """Give a trace's gains as shares of the ceiling, each over the choices that have its step."""

    def shares(points: dict[int, Point]) -> dict[int, Estimate]:
        found = {}
        for place, (gains, known) in sorted(points.items()):
            if (whole := float(ceiling[known].mean())) > 0:
                found[place] = Evidence(numbers[known]).share(gains[known], ceiling[known], whole)
        return found

    return Curves(trace.axis, shares(trace.states), shares(trace.observations))


def _notes(wiring: Wiring) -> list[str]:
    """Word what is wrong with how the state is carried."""
    notes = []
    if wiring.constant:
        notes.append("The state never changes in these episodes. Does step() return all of it?")
    elif wiring.always_reset:
        notes.append("The state is dropped at every step: the one passed in makes no difference.")
    elif wiring.resets:
        named = ", ".join(map(str, wiring.resets[:_NAMED]))
        more = ", ..." if len(wiring.resets) > _NAMED else ""
        steps = "steps" if len(wiring.resets) > 1 else "step"
        notes.append(f"The state is dropped at {steps} {named}{more} of an episode.")
    if wiring.leaks:
        notes.append(
            "The state leaks between episodes: its first step depends on the episode before. "
            "Mend that first, since it can mislead these figures."
        )
    return notes

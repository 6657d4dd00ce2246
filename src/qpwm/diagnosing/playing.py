"""Let an agent play episodes, keeping its states; and let it play on from the middle of one."""

from copy import deepcopy
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from qpwm.collecting.forking import LONGEST
from qpwm.collecting.forks.player import Episode, Player
from qpwm.diagnosing.agents import Stepper, Turn
from qpwm.diagnosing.lockstep import Job, Lockstep
from qpwm.errors import QpwmError
from qpwm.streams import stream

_KEPT = 24  # episodes whose observations are kept in their own form, to be shown again


@dataclass
class Played(Episode):
    """An agent's episode. `states[t]` has taken in observation t, and chose `actions[t]`."""

    states: list[Any] = field(default_factory=list)
    initial: Any = None  # the state before the first observation
    ended: bool = False  # or else it was cut short

    def before(self, time: int) -> Any:
        """Give the state that was shown observation `time`."""
        return self.states[time - 1] if time else self.initial

    def turn(self, time: int, state: Any, observation: Any) -> Turn:
        """Give the turn at step `time`, with this state and observation."""
        action, reward = (self.actions[time - 1], self.rewards[time - 1]) if time else (None, 0.0)
        return Turn(state, observation, action, reward, self.seed, time)


def play(lockstep: Lockstep, most: int, budget: int, key: int) -> list[Played]:
    """Play up to `most` episodes to their ends. None is begun once `budget` steps are taken."""
    numbers = lockstep.within(budget, "playing", range(most))
    return lockstep.run(
        partial(_episode, lockstep.stepper, stream(key, "seed", n) % 2**31, n < _KEPT)
        for n in numbers
    )


def _episode(stepper: Stepper, seed: int, keep: bool, player: Player) -> Job[Played]:
    player.reset(seed)
    played = Played(seed, initial=stepper.initial())
    while not player.over and (time := len(played)) < LONGEST:
        played.frames.append(player.frame())
        if keep:
            played.observations.append(deepcopy(player.seen))
        state, action = yield (turn := played.turn(time, played.before(time), player.seen))
        played.states.append(state)
        played.actions.append(action)
        played.rewards.append(_act(player, action, turn))
    played.terminated, played.ended = bool(player.terminated), bool(player.over)
    return played


def replay(player: Player, episode: Episode, time: int) -> None:
    """Bring a player to step `time` of an episode, and refuse a task that is elsewhere by then."""
    player.reset(episode.seed)
    for action in episode.actions[:time]:
        if not player.over:
            player.step(action)
    player.follow(episode, time, time)


def play_on(player: Player, turn: Turn, stop: int) -> Job[float]:
    """Let the agent play from this turn until step `stop`, and give what it earns."""
    earned = 0.0
    while not player.over and turn.time < stop:
        state, action = yield turn
        earned += (reward := _act(player, action, turn))
        turn = Turn(state, player.seen, action, reward, turn.seed, turn.time + 1)
    return earned


def _act(player: Player, action: Any, turn: Turn) -> float:
    """Take the agent's action, unless the environment's masks forbid it."""
    if player.masked and action not in player.legal():
        raise QpwmError(
            f"The agent gave the action {player.actions.native(action)} at {turn.place}, where "
            "action_masks() forbids it. Let it choose among the legal ones."
        )
    return player.step(action)

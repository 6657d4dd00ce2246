"""What we know of some families of environments, and copying could not find out."""

from collections.abc import Sequence
from typing import Any

import numpy as np


class Family:
    """What is known of a family of environments. This base class knows nothing.

    Its `env` is the environment inside all the wrappers.
    """

    ignored: Sequence[str] = ()  # attributes that nothing depends on, or that are held as at reset
    finite = True  # false if there is no point in trying to walk it
    particles: int | None = None  # if so many say all that a history does
    start_draws: int | None = None  # if its resets are slow
    reach: int | None = None  # steps that tests look ahead, if nothing has to be kept any longer
    has_state = False  # it has `get_state` and `set_state`, which are quicker than copying

    def __init__(self, env: Any) -> None:
        self.env = env

    @property
    def limit(self) -> int | None:
        """The step at which the environment truncates an episode, if it says so."""
        return vars(self.env).get("max_episode_length")  # as POPGym has it

    def before_step(self) -> None:
        """Prepare a step, such as by drawing afresh whatever of the future the state holds."""

    def certain(self) -> bool:
        """Say whether the last step had one outcome, although it took a random number."""
        return False


class ToyText(Family):
    """Gymnasium's tabular tasks, which take a random number even for a move with one outcome."""

    ignored = "lastaction", "taxi_orientation"

    def before_step(self) -> None:
        """Note the moves of the present state, for `certain` to read."""
        self._moves, self.env.lastaction = self.env.P[self.env.s], None

    def certain(self) -> bool:
        """Say whether the environment's table lists just one outcome for the last move."""
        if getattr(self.env, "fickle_passenger", False):
            return False
        outcomes = self._moves.get(self.env.lastaction, ())
        return sum(chance > 0 for chance, *_ in outcomes) == 1


class ClassicControl(Family):
    """Gymnasium's control tasks, which are not finite.

    Two observations show the state, and a good controller is at its goal within 200 steps.
    """

    finite, reach = False, 200


class Pendulum(ClassicControl):
    """A control task whose goal is within 50 steps."""

    ignored, reach = ("last_u",), 50  # the last push is kept for drawing it


class Blackjack(Family):
    """Gymnasium's Blackjack, which keeps two attributes only for rendering."""

    ignored = "dealer_top_card_suit", "dealer_top_card_value_str"  # for drawing it


class MiniGridMemory(Family):
    """MiniGrid's memory task, whose state is a layout and the agent's place in it.

    No step changes the grid. The step counter is held, so a win pays as on the first step.
    """

    start_draws, has_state = 20_000, True

    def __init__(self, env: Any) -> None:
        super().__init__(env)
        self._numbers: dict[bytes, int] = {}
        self._layouts: list[tuple[Any, Any, Any]] = []
        self._last: tuple[Any, int] = None, 0

    @property
    def limit(self) -> int:
        """The step at which MiniGrid truncates an episode."""
        return self.env.max_steps

    def before_step(self) -> None:
        """Hold the step counter at 0."""
        self.env.step_count = 0

    def get_state(self) -> tuple[int, ...]:
        """Give the number of the grid's layout, and the agent's position and direction."""
        env = self.env
        if env.grid is not self._last[0]:
            number = self._numbers.setdefault(env.grid.encode().tobytes(), len(self._layouts))
            if number == len(self._layouts):
                self._layouts.append((env.grid, env.success_pos, env.failure_pos))
            self._last = env.grid, number
        return self._last[1], *map(int, env.agent_pos), int(env.agent_dir)

    def set_state(self, state: tuple[int, ...]) -> None:
        """Put back a layout, a position and a direction from `get_state`."""
        env, (layout, x, y, direction) = self.env, state
        env.grid, env.success_pos, env.failure_pos = self._layouts[layout]
        env.agent_pos, env.agent_dir = (x, y), direction
        self._last = env.grid, layout


class PopgymCards(Family):
    """POPGym's card games, whose decks are shuffled at reset.

    Every card dealt is shown, so one particle will do.
    """

    finite, particles, has_state = False, 1, True

    def __init__(self, env: Any) -> None:
        super().__init__(env)
        self._decks = [value for name, value in vars(env).items() if name.endswith("deck")]

    def before_step(self) -> None:
        """Shuffle the cards that are left, so that the state does not hold the future."""
        for deck in self._decks:
            self.env.np_random.shuffle(deck.idx[: deck.deck_len])

    def get_state(self) -> tuple[Any, ...]:
        """Give the game's numbers, and each deck's order and hands.

        A deck's tables are left out, since they are slow to copy and compare.
        """
        numbers = {
            name: value
            for name, value in vars(self.env).items()
            if name[0] != "_" and isinstance(value, np.ndarray | np.generic | int | None)
        }
        return numbers, *(
            (deck.deck_len, deck.idx, *(np.array(hand, int) for hand in deck.hands.values()))
            for deck in self._decks
        )

    def set_state(self, state: tuple[Any, ...]) -> None:
        """Put back the game's numbers and its decks from `get_state`."""
        vars(self.env).update(state[0])
        for deck, (length, order, *hands) in zip(self._decks, state[1:], strict=True):
            deck.deck_len, deck.idx = length, order
            deck.hands = dict(zip(deck.hands, map(np.ndarray.tolist, hands), strict=True))


_FAMILIES: dict[str, type[Family]] = {
    **{
        f"gymnasium.envs.toy_text.{name}": ToyText
        for name in ("frozen_lake", "cliffwalking", "taxi")
    },
    "gymnasium.envs.toy_text.blackjack": Blackjack,
    **{
        f"gymnasium.envs.classic_control.{name}": ClassicControl
        for name in ("acrobot", "cartpole", "continuous_mountain_car", "mountain_car")
    },
    "gymnasium.envs.classic_control.pendulum": Pendulum,
    "popgym.envs.position_only_cartpole": ClassicControl,
    "popgym.envs.position_only_pendulum": Pendulum,
    "minigrid.envs.memory": MiniGridMemory,
    **{
        f"popgym.envs.{name}": PopgymCards
        for name in ("repeat_first", "repeat_previous", "count_recall", "autoencode")
    },
}


def family_of(env: Any) -> Family:
    """Look up what is known of an environment, by the module of its class.

    A subclass in another module gets no family, since it may have changed what we rely on.
    """
    return _FAMILIES.get(type(env.unwrapped).__module__, Family)(env.unwrapped)

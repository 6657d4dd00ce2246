"""What we know of some families of environments, and copying could not find out."""

from collections.abc import Sequence
from typing import Any

import numpy as np


class Family:
    """Of an environment inside its wrappers. This one knows nothing."""

    ignored: Sequence[str] = ()  # attributes that nothing depends on, or that are held as at reset
    finite = True  # false if there is no point in trying to walk it
    particles: int | None = None  # if so many say all that a history does
    start_draws: int | None = None  # if its resets are slow
    reach: int | None = None  # steps that tests look ahead, if nothing has to be kept any longer
    own_state = False  # it has `get_state` and `set_state`, which are quicker than copying

    def __init__(self, env: Any) -> None:
        self.env = env

    @property
    def limit(self) -> int | None:
        """The step at which it truncates an episode, if it says so."""
        return vars(self.env).get("max_episode_length")  # as POPGym has it

    def before_step(self) -> None:
        """Prepare a step, such as by drawing afresh whatever of the future the state holds."""

    def certain(self) -> bool:
        """Say whether the last step had one outcome, although it took a random number."""
        return False


class ToyText(Family):
    ignored = "lastaction", "taxi_orientation"

    def before_step(self) -> None:
        self._moves, self.env.lastaction = self.env.P[self.env.s], None

    def certain(self) -> bool:
        if getattr(self.env, "fickle_passenger", False):
            return False
        outcomes = self._moves.get(self.env.lastaction, ())
        return sum(chance > 0 for chance, *_ in outcomes) == 1


class ClassicControl(Family):
    """Two observations show its state, and a good controller is at its goal within 200 steps."""

    finite, reach = False, 200


class Pendulum(ClassicControl):
    ignored, reach = ("last_u",), 50  # the last push is kept for drawing it


class Blackjack(Family):
    ignored = "dealer_top_card_suit", "dealer_top_card_value_str"  # for drawing it


class MiniGridMemory(Family):
    """No step changes the grid. The step counter is held, so a win pays as on the first step."""

    start_draws, own_state = 20_000, True

    def __init__(self, env: Any) -> None:
        super().__init__(env)
        self._numbers: dict[bytes, int] = {}
        self._layouts: list[tuple[Any, Any, Any]] = []
        self._last: tuple[Any, int] = None, 0

    @property
    def limit(self) -> int:
        return self.env.max_steps

    def before_step(self) -> None:
        self.env.step_count = 0

    def get_state(self) -> tuple[int, ...]:
        env = self.env
        if env.grid is not self._last[0]:
            number = self._numbers.setdefault(env.grid.encode().tobytes(), len(self._layouts))
            if number == len(self._layouts):
                self._layouts.append((env.grid, env.success_pos, env.failure_pos))
            self._last = env.grid, number
        return self._last[1], *map(int, env.agent_pos), int(env.agent_dir)

    def set_state(self, state: tuple[int, ...]) -> None:
        env, (layout, x, y, direction) = self.env, state
        env.grid, env.success_pos, env.failure_pos = self._layouts[layout]
        env.agent_pos, env.agent_dir = (x, y), direction
        self._last = env.grid, layout


class PopgymCards(Family):
    """Its decks are shuffled at reset. Every card dealt is shown, so one particle will do."""

    finite, particles, own_state = False, 1, True

    def __init__(self, env: Any) -> None:
        super().__init__(env)
        self._decks = [one for name, one in vars(env).items() if name.endswith("deck")]

    def before_step(self) -> None:
        for deck in self._decks:
            self.env.np_random.shuffle(deck.idx[: deck.deck_len])

    def get_state(self) -> tuple[Any, ...]:
        """Of a deck only its order and hands, since its tables are slow to copy and compare."""
        numbers = {
            name: one
            for name, one in vars(self.env).items()
            if name[0] != "_" and isinstance(one, np.ndarray | np.generic | int | None)
        }
        return numbers, *(
            (deck.deck_len, deck.idx, *(np.array(hand, int) for hand in deck.hands.values()))
            for deck in self._decks
        )

    def set_state(self, state: tuple[Any, ...]) -> None:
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
    """By the module of its class. A subclass elsewhere may have changed what we rely on."""
    return _FAMILIES.get(type(env.unwrapped).__module__, Family)(env.unwrapped)

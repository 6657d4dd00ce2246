"""Who chooses the actions of an episode, and of the tail that follows a fork's first action."""

from collections.abc import Callable, Sequence
from functools import partial
from inspect import signature
from typing import Any

import numpy as np

from qpwm.errors import QpwmError
from qpwm.tasks.gym.spaces import Actions

# Takes an observation in the environment's own form, and gives one of our actions.
Act = Callable[[Any], Any]


def random_actions(
    actions: Actions, rng: np.random.Generator, count: int, chances: np.ndarray | None = None
) -> list[Any]:
    """Draw `count` of our actions: uniformly, or choices by their `chances`."""
    if actions.choices:
        return rng.choice(len(actions), count, p=chances).tolist()
    return list(rng.uniform(-1, 1, (count, len(actions))).astype(np.float32))


class Policy:
    """A user's policy: a function of an observation, or a class or object with `act`."""

    def __init__(self, given: Any) -> None:
        if not callable(getattr(given, "act", None if isinstance(given, type) else given)):
            raise QpwmError("policy must be a function of an observation, or have a method act().")
        self._given = given
        self.remembers = isinstance(given, type) or hasattr(given, "reset")

    def start(self, actions: Actions, rng: np.random.Generator, past: Sequence[Any] = ()) -> Act:
        """Begin an episode, or take one up after the observations `past`."""
        made = self._given() if isinstance(self._given, type) else self._given
        if made is self._given and self.remembers:
            made.reset()
        act = getattr(made, "act", made)
        if "rng" in signature(act).parameters:
            act = partial(act, rng=rng)
        try:
            signature(act).bind(None)
        except TypeError:
            raise QpwmError("policy must take one observation, and may also take `rng`.") from None
        for observation in past if self.remembers else ():
            act(observation)

        def our_action(observation: Any) -> Any:
            chosen = act(observation)
            try:
                return actions.ours(chosen)
            except QpwmError as error:
                raise QpwmError(f"policy gave a wrong action. {error}") from None

        return our_action

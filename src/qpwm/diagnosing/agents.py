"""Step anyone's agent, and check and copy what it gives back."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from copy import deepcopy
from typing import Any, NamedTuple

import numpy as np

from qpwm.errors import QpwmError
from qpwm.tasks.gym.spaces import Actions


class Turn(NamedTuple):
    """What an agent is shown at one step, and where that is."""

    state: Any
    observation: Any  # in the environment's own form
    action: Any  # ours, which led to the observation; None at the start
    reward: float
    seed: int  # of the episode
    time: int

    @property
    def place(self) -> str:
        return f"step {self.time} of the episode with seed {self.seed}"


class Stepper:
    """An agent with `initial` and `step`. No state that it is given or gives is shared with it."""

    def __init__(self, agent: Any, actions: Actions) -> None:
        if isinstance(agent, type):
            raise QpwmError(f"agent is the class {agent.__name__}. Give an instance of it.")
        if not all(callable(getattr(agent, name, None)) for name in ("initial", "step")):
            raise QpwmError(
                "agent must be a RecurrentPPO, or have the methods initial() and "
                f"step(state, observation, action, reward). A {type(agent).__name__} is neither."
            )
        self.agent, self._actions = agent, actions
        # A subclass that changes `step` alone must not be played by the `step_many` of its base.
        owners = (vars(owner) for owner in type(agent).__mro__)
        self.takes_batches = "step_many" in next(
            (o for o in owners if {"step", "step_many"} & o.keys()), ()
        )

    def initial(self) -> Any:
        try:
            return copied(self.agent.initial())
        except Exception as error:
            raise QpwmError(f"The agent's initial() raised {error!r}.") from error

    def answers(self, turns: Sequence[Turn]) -> list[tuple[Any, Any]]:
        """Give the agent's next state, and its action as ours, after each turn."""
        if self.takes_batches and len(turns) > 1:
            try:
                given = map(list, zip(*map(self.arguments, turns), strict=True))
                found = list(zip(*self.agent.step_many(*given), turns, strict=True))
            except Exception as error:
                for turn in turns:  # so as to name the step, if one is to blame
                    self._step(turn)
                raise QpwmError(f"The agent's step_many() failed with {error!r}.") from error
        else:
            found = [(*self._step(turn), turn) for turn in turns]
        return [(copied(state), self._our_action(action, turn)) for state, action, turn in found]

    def arguments(self, turn: Turn) -> tuple[Any, Any, Any, float]:
        action = None if turn.action is None else self._actions.native(turn.action)
        return copied(turn.state), turn.observation, action, turn.reward

    def _step(self, turn: Turn) -> tuple[Any, Any]:
        try:
            found = self.agent.step(*self.arguments(turn))
        except Exception as error:
            raise QpwmError(f"The agent raised {error!r} at {turn.place}.") from error
        if not isinstance(found, tuple | list) or len(found) != 2:
            raise QpwmError(
                f"The agent's step() must return (state, action), not {found!r:.80}, "
                f"as it did at {turn.place}."
            )
        return found[0], found[1]

    def _our_action(self, action: Any, turn: Turn) -> Any:
        with suppress(QpwmError, ValueError):
            ours = self._actions.ours(given := _array(action))
            # A vector is clipped on the way.
            if self._actions.choices or np.allclose(
                self._actions.native(ours).ravel(),
                given.ravel(),
                atol=1e-4 * np.ptp(self._actions.bounds),
            ):
                return ours
        raise QpwmError(
            f"The agent gave the action {action!r:.80} at {turn.place}, which is not in "
            f"{self._actions.space}."
        )


def copied(state: Any) -> Any:
    """Copy a state, without the graph that its tensors' gradients may hang on."""
    if isinstance(state, np.ndarray):
        return state.copy()
    if hasattr(state, "detach"):
        return state.detach().clone()
    if type(state) is dict:
        return {name: copied(part) for name, part in state.items()}
    if isinstance(state, tuple | list):
        return getattr(state, "_make", type(state))(map(copied, state))
    if _is_immutable_array(state):
        return state
    try:
        return deepcopy(state)
    except TypeError:
        raise _no_state(state) from None


def flat_state(state: Any) -> np.ndarray:
    """Lay all the numbers of a state side by side."""
    try:
        parts = [np.asarray(_array(part), np.float32).ravel() for part in _parts(state)]
    except (TypeError, ValueError):
        raise _no_state(state) from None
    return np.concatenate([np.zeros(0, np.float32), *parts])


def _no_state(found: Any) -> QpwmError:
    return QpwmError(
        "The agent's state must be an array or a tensor, or a tuple or a dict of them, "
        f"not {found!r:.80}."
    )


def _parts(state: Any) -> Iterator[Any]:
    """Yield the arrays in nested tuples, lists and dicts."""
    if isinstance(state, Mapping):
        state = [state[name] for name in sorted(state.keys(), key=str)]
    if isinstance(state, Sequence) and not isinstance(state, str):
        for part in state:
            yield from _parts(part)
    elif state is not None:
        yield state


def _array(value: Any) -> np.ndarray:
    """Turn a number, an array or a tensor on any device into an array."""
    return np.asarray(value.detach().cpu().float() if hasattr(value, "detach") else value)


def _is_immutable_array(value: Any) -> bool:
    """Say whether a value is an array like JAX's, which is changed only through `.at`."""
    return hasattr(value, "at") and hasattr(value, "__array_namespace__")

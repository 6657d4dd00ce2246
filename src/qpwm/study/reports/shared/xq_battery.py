"""The question that `table_xq` puts to CartPole's simulator and to each model, and its physics.

A predictor is shown a short history, made under the inputs. How much does a run of pushes then
change the pole's spin?
"""

from collections.abc import Callable
from functools import partial
from math import exp, log

import numpy as np

from qpwm.envs.cartpole import DYNAMICS, SPLITS
from qpwm.envs.cartpole.physics import CART_MASS, FORCE, GRAVITY, HALF_LENGTH, TICK
from qpwm.tasks.distributions import choose
from qpwm.tasks.episodes import NO_ACTION, PackedHistories
from qpwm.tasks.task import Task
from qpwm.xq.model.definition import Inputs, Intervention, Model, Samples

INPUTS = {"mass": 1.0, "lean": 0.02, "spin": 0.04}  # the last two at the start, as in training
SHAKE = (1, 0, 0, 1) * 5  # the history's actions: they show the mass, and cancel out
PUSHES = 4
TOLERANCE = 0.01  # radians per second
_SETTABLE = {"position": 0.0, "speed": 0.0, "action": 1.0}
_SLACK = 0.1  # of the accounting identities, relative to what the pushes do

# (the histories, the action, the true mass, rng) -> the next visible states [PUSHES, n, 4]
Predictor = Callable[[PackedHistories, int, float, np.random.Generator], np.ndarray]


def simulated(
    seen: PackedHistories, action: int, mass: float | np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Predict with the true equations and the true mass, from each history's last state."""
    return _play_physics(seen.observations[seen.offsets[1:] - 1], mass, [action] * PUSHES, rng)[1:]


def filtered(
    task: Task, seen: PackedHistories, action: int, _: float, rng: np.random.Generator
) -> np.ndarray:
    """Predict with the true equations, and a mass inferred among those of training.

    That is the best that a trained model could do.
    """
    beliefs = task.posteriors(seen).probabilities
    masses = np.array(SPLITS["id"])
    return simulated(seen, action, masses[choose(beliefs, rng.random(len(seen)))], rng)


def battery(predictor: Predictor) -> Model:
    """Wrap a predictor as an XQ model, with the physics that its answers are checked against."""

    def turn(samples: Samples) -> float:
        """Give the answer: the mean change in the pole's spin."""
        return samples["turn"].mean()

    def turns_more(after: Samples, before: Samples) -> bool:
        """Say whether the pushes turn the pole more than before. That change is negative."""
        return turn(after) < turn(before)

    more = {"it turns more": turns_more}
    less = {"it turns less": lambda after, before: turns_more(before, after)}
    same = {"it turns the same": lambda after, before: abs(turn(after) - turn(before)) < TOLERANCE}
    return Model(
        sampler=partial(_sample_turns, predictor),
        inputs=INPUTS,
        summary=turn,
        tolerance=TOLERANCE,
        bands=bands(),
        invariants={
            "sign": _signs_are_right,
            "momentum": _momentum_is_conserved,
            "kinematics": _lean_follows_spin,
        },
        interventions=[
            *(Intervention({"mass": mass}, more) for mass in (0.6, 0.8)),
            *(Intervention({"mass": mass}, less) for mass in (1.2, 1.4)),
            Intervention({"lean": -0.02}, more),
            Intervention({"spin": -0.04}, more),
            Intervention({"mass": 1.2, "lean": 0.04}, less),
            Intervention({"action": 0}),
            Intervention({"position": 0.05}, same),
            Intervention({"speed": 0.05}, same),
        ],
        parents={"turn": [*INPUTS, "action"], "position": [], "speed": []},
        alternatives=[share * linear_turn(INPUTS) for share in (0.85, 1.15)],
    )


def linear_turn(inputs: Inputs) -> float:
    """Work out the answer by the small-angle equations, apart from the simulator's code."""
    inertia = HALF_LENGTH * (4 * CART_MASS + inputs["mass"]) / 3
    lean, spins = inputs["lean"], [inputs["spin"]]
    for action in (*SHAKE, *[1] * PUSHES):
        torque = GRAVITY * (CART_MASS + inputs["mass"]) * lean - (2 * action - 1) * FORCE
        lean += TICK * spins[-1]
        spins.append(spins[-1] + TICK * torque / inertia)
    return spins[-1] - spins[-1 - PUSHES]


def bands() -> dict[str, tuple[float, float]]:
    """Give each input's allowed elasticity: from half to twice that of `linear_turn`."""
    found = {}
    for name, value in INPUTS.items():
        low, high = (linear_turn(INPUTS | {name: value * exp(step)}) for step in (-1e-4, 1e-4))
        slope = log(high / low) / 2e-4
        found[name] = min(slope / 2, 2 * slope), max(slope / 2, 2 * slope)
    return found


def _sample_turns(
    predictor: Predictor, inputs: Inputs, do: Inputs, n: int, rng: np.random.Generator
) -> Samples:
    """Make `n` histories under the inputs, and give what the predictor says the pushes then do.

    `do` holds what an intervention sets, other than the inputs.
    """
    settable = _SETTABLE | dict(do)
    start = np.tile(
        [settable["position"], settable["speed"], inputs["lean"], inputs["spin"]], (n, 1)
    )
    past = _play_physics(start, inputs["mass"], list(SHAKE), rng)
    seen = PackedHistories(
        len(past) * np.arange(n + 1),
        past.swapaxes(0, 1).reshape(-1, 4).astype(np.float32),
        np.tile([NO_ACTION, *SHAKE], n),
    )
    future = np.concatenate(
        [past[-1:], predictor(seen, int(settable["action"]), inputs["mass"], rng)]
    )
    _, gained, tilt, turn = (future[-1] - future[0]).T
    found = {"gained": gained, "tilt": tilt, "turn": turn, "swept": TICK * future[:-1, :, 3].sum(0)}
    return {name: np.full(n, value) for name, value in settable.items()} | found


def _play_physics(
    start: np.ndarray, mass: float | np.ndarray, actions: list[int], rng: np.random.Generator
) -> np.ndarray:
    """Step the noisy equations through some actions, and give the states [1 + actions, n, 4]."""
    states = [start.astype(float)]
    for action in actions:
        mean = DYNAMICS.mean_step(states[-1], np.asarray(mass), np.asarray(action))
        states.append(mean + DYNAMICS.noise * rng.normal(size=start.shape))
    return np.array(states)


def _signs_are_right(samples: Samples, _: Inputs) -> bool:
    """Check that the cart speeds up along the push, and that the pole turns against it."""
    push = 2 * samples["action"][0] - 1
    return push * samples["gained"].mean() > 0 > push * samples["turn"].mean()


def _momentum_is_conserved(samples: Samples, inputs: Inputs) -> bool:
    """Check that the cart and the pole together gain the impulse of the pushes."""
    mass, impulse = inputs["mass"], (2 * samples["action"][0] - 1) * FORCE * PUSHES * TICK
    gained = (CART_MASS + mass) * samples["gained"].mean() + mass * HALF_LENGTH * samples[
        "turn"
    ].mean()
    return abs(gained - impulse) < _SLACK * abs(impulse)


def _lean_follows_spin(samples: Samples, _: Inputs) -> bool:
    """Check that the lean changes by the integral of the spin."""
    unit = abs(linear_turn(INPUTS)) * PUSHES * TICK
    return abs((samples["tilt"] - samples["swept"]).mean()) < _SLACK * unit

"""Short real trainings: the parts, put together, learn what they should."""

import numpy as np
import pytest

from qpwm import iqd
from qpwm.analysis.diagnostics import encode, latent_distances
from qpwm.analysis.distortion import alignment, chance_iqd
from qpwm.analysis.yardsticks import yardsticks
from qpwm.beliefs.exact import exact_posteriors
from qpwm.config import load_settings
from qpwm.models.frozen import frozen
from qpwm.planning.evaluation import evaluate_model, evaluate_policy
from qpwm.planning.planner import Planner
from qpwm.responses.exact import state_responses
from qpwm.responses.pairing import heldout_pairs
from qpwm.responses.profiles import Profiles
from qpwm.simulation.collection import collect_histories
from qpwm.simulation.compiler import compile_task, compile_worlds
from qpwm.study.data import training_data
from tests.conftest import CONDITIONS
from tests.running import in_full
from tests.toys import CORRIDOR

SMOKE, LAPTOP = (load_settings({"preset": preset}) for preset in ("smoke", "laptop"))
QUICK = {"model": vars(LAPTOP.model), "batch": 16, "kl_weight": 0.1, "learning_rate": 0.01}


def trained(trainer):
    list(trainer.run())
    return frozen({name: w[0] for name, w in trainer.learner.model.state_dict().items()})


@pytest.fixture(scope="module")
def corridor():
    return training_data(compile_task(CORRIDOR), SMOKE), compile_worlds(CORRIDOR)


def heldout_iqd(make_trainer, task, condition, updates):
    """And its chance level."""
    _, heldout, _ = collect_histories(task.simulator, SMOKE.histories, SMOKE.data_seed)
    responses = exact_posteriors(task.simulator, heldout).expect(
        np.stack(list(state_responses(task.simulator, task.tests)), axis=1)
    )
    pairs = heldout_pairs(Profiles(responses, task.tests.weights, 0), 1000, 0)
    model = trained(make_trainer(condition, **QUICK, updates=updates, auxiliary_batch=32))
    latents = encode(model, task.simulator.observations, heldout)
    return iqd(latent_distances(latents, pairs), pairs.distances).value, chance_iqd(pairs.distances)


@pytest.mark.full
def test_qp_lowers_heldout_iqd_against_base(make_trainer, task):
    base, qp = (heldout_iqd(make_trainer, task, name, 800)[0] for name in ("base", "qp"))
    assert qp < base - 0.03


def test_the_stress_takes_heldout_iqd_far_below_chance(make_trainer, task):
    assert alignment(*heldout_iqd(make_trainer, task, "qp-stress", 250)) > 0.6


@pytest.mark.parametrize(("condition", "rate"), [("base", 0.01), *in_full(("tdmpc-value", 0.003))])
def test_an_agent_learns_to_remember_on_another_task(make_trainer, corridor, condition, rate):
    data, worlds = corridor
    model = trained(
        make_trainer(condition, on=data, **QUICK | {"learning_rate": rate}, updates=1000)
    )
    played = evaluate_model(worlds.splits["id"], Planner(model, LAPTOP.planner, 0.9), 0, "id", 50)
    assert played["success"].mean() > 0.9


@pytest.mark.parametrize("condition", CONDITIONS)
def test_every_method_trains_on_another_task(make_trainer, corridor, condition):
    trainer = make_trainer(condition, on=corridor[0], updates=75, learning_rate=0.01)
    list(trainer.run())
    assert trainer.log[-1][0] < 0.8 * trainer.log[0][0]


def test_yardsticks_solve_another_task(corridor):
    world = corridor[1].splits["long"]
    policies = yardsticks(world, LAPTOP.planner, LAPTOP.replay, 0.9, key=0)
    played = evaluate_policy(world, policies["optimal"], 0, "long", 20)
    assert played["success"].all() and set(played["steps"]) == {7}

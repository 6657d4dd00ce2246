"""Short real trainings: the parts, put together, learn what they should."""

import numpy as np
import pytest

from qpwm import iqd
from qpwm.metrics.iqd import alignment, chance_iqd
from qpwm.study.agent.models.diagnostics import encode, latent_distances
from qpwm.study.agent.planning.evaluation import evaluate_model, evaluate_policy
from qpwm.study.agent.planning.planner import Planner
from qpwm.study.config.loading import load_settings
from qpwm.tasks.collection import collect_histories
from qpwm.tasks.responses.pairing import heldout_pairs
from qpwm.tasks.responses.profiles import Profiles
from tests.conftest import CONDITIONS, inference_of, policies_of
from tests.data import training_data
from tests.running import in_full
from tests.toys import CORRIDOR

SMOKE, LAPTOP = (load_settings({"preset": preset}) for preset in ("smoke", "laptop"))
QUICK = {"model": vars(LAPTOP.model), "batch": 16, "kl_weight": 0.1, "learning_rate": 0.01}


def trained(trainer):
    list(trainer.run())
    return inference_of(trainer)


@pytest.fixture(scope="module")
def corridor():
    return training_data(CORRIDOR.compile_task(), SMOKE), CORRIDOR.compile_splits()


def heldout_iqd(make_trainer, task, condition, updates):
    """And its chance level."""
    _, heldout, _ = collect_histories(task.simulator, SMOKE.histories, SMOKE.data_seed)
    responses = task.posteriors(heldout).expect(
        np.stack(list(task.tests.state_responses(task.simulator)), axis=1)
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
    data, splits = corridor
    model = trained(
        make_trainer(condition, on=data, **QUICK | {"learning_rate": rate}, updates=1000)
    )
    played = evaluate_model(splits.splits["id"], Planner(model, LAPTOP.planner, 0.9), 0, "id", 50)
    assert played["success"].mean() > 0.9


@pytest.mark.parametrize("condition", CONDITIONS)
def test_every_method_trains_on_another_task(make_trainer, corridor, condition):
    trainer = make_trainer(condition, on=corridor[0], updates=75, learning_rate=0.01)
    list(trainer.run())
    assert trainer.log[-1][0] < 0.8 * trainer.log[0][0]


def test_reference_policies_solve_another_task(corridor):
    split = corridor[1].splits["long"]
    policies = policies_of(split, LAPTOP, 0.9)
    played = evaluate_policy(split, policies["optimal"], 0, "long", 20)
    assert played["success"].all() and set(played["steps"]) == {7}

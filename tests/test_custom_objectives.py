"""A user's objective in our trainer, and our loss in a user's loop."""

import pytest
import torch
from torch.testing import assert_close

from qpwm import QpwmError, QuotientLoss
from qpwm.study.agent.training.trainer import Trainer
from qpwm.study.config.loading import load_settings
from qpwm.study.config.settings import Condition, TrainingConfig
from tests.running import ROOT

RANKING = f"{ROOT}/examples/method/ranking.py:Ranking"
USER_FILE = """
import torch, qpwm
from qpwm import QuotientLoss

class Heads(torch.nn.Module):
    def __init__(self, latent_size, n_tests, n_outcomes, n_values, unused=None):
        super().__init__()
        self.a = torch.nn.Linear(latent_size, n_tests * n_outcomes)
        self.b = torch.nn.Linear(latent_size, n_values).requires_grad_(False)
        self.idle = torch.nn.Linear(1, 1)
    def forward(self, beliefs, latents, responses):
        errors = self.a(latents) - responses.flatten(1), self.b(latents) - beliefs
        return sum(error.square().mean() for error in errors)

class Odd(torch.nn.Module):
    def __init__(self, latent_size):
        super().__init__()
        self.rebound = torch.nn.Parameter(torch.ones(latent_size))
        self.turned = torch.nn.Parameter(torch.tensor([[1.0, -1], [1, -1], [1, -1]]).T)
        self.precise = torch.nn.Parameter(torch.ones(3, dtype=torch.float64))
    def forward(self, latents):
        self.rebound.data = self.rebound.data.clamp(-5, 5)
        errors = latents.detach() @ self.rebound - 9, self.turned, self.precise
        return sum(error.square().mean() for error in errors).float()

def in_place(latents): return latents.relu_().mean()
def misspelt(latents, distances): ...
def vector(latents): return latents.sum(0)
def detached(latents): return latents.detach().sum()
instance = QuotientLoss()
"""


@pytest.fixture
def in_user_file(tmp_path):
    (tmp_path / "mine.py").write_text(USER_FILE)
    return lambda name: f"{tmp_path}/mine.py:{name}"


@pytest.fixture
def trainer(data):
    def make(objective, seeds=(0, 1)):
        s = load_settings({"preset": "smoke", "training.learning_rate": 0.01})
        recipe = TrainingConfig(Condition(objective, 1), s.model, s.training)
        return Trainer(recipe, seeds, data.experience, data.supervision, torch.device("cpu"))

    return make


def test_our_loss_in_a_users_file_trains_as_qp_does(trainer, in_user_file):
    ours, theirs = trainer("qp"), trainer(in_user_file("QuotientLoss"))
    for _ in range(5):
        assert_close(theirs.update()[0], ours.update()[0])
    assert_close(theirs.head(1), ours.head(1))


def test_weights_of_any_kind_go_on_learning_and_latents_may_be_changed(trainer, in_user_file):
    odd = trainer(in_user_file("Odd"))
    odd.update(), odd.update()
    before = {name: weight.clone() for name, weight in odd.head(0).items()}
    odd.update()
    assert all((weight != before[name]).all() for name, weight in odd.head(0).items())
    assert (odd.head(0)["turned"].abs() < before["turned"].abs()).all()
    assert trainer(in_user_file("in_place")).update().isfinite().all()


def test_a_random_objective_ignores_its_stack_and_resumes(trainer):
    stacked, alone, resumed = trainer(RANKING), trainer(RANKING, [1]), trainer(RANKING)
    for _ in range(3):
        assert_close(stacked.update()[:, 1], alone.update()[:, 0], rtol=1e-3, atol=1e-4)
    resumed.restore(stacked.state())
    assert torch.equal(resumed.update(), stacked.update())


def test_heads_are_given_what_they_ask_for_and_learn(trainer, in_user_file):
    heads = trainer(in_user_file("Heads"))
    first, *_, last = (heads.update()[-1] for _ in range(30))
    assert heads.term_names[-1] == "auxiliary" and (last < 0.8 * first).all()


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("misspelt", "asks for 'distances'. Did you mean 'test_distances'"),
        ("vector", r"one number, not shape \[16\]"),
        ("detached", "no gradient"),
        ("instance", "a function, or a subclass"),
    ],
)
def test_a_faulty_objective_is_told_what_to_mend(trainer, in_user_file, name, message):
    with pytest.raises(QpwmError, match=message):
        trainer(in_user_file(name)).update()


@pytest.mark.parametrize("autocast", [False, True])
def test_the_loss_compiles_whole_and_keeps_its_scale_in_single_precision(autocast):
    torch.manual_seed(0)
    plain, inner, layer = QuotientLoss(), QuotientLoss(), torch.nn.Linear(4, 4)
    compiled = torch.compile(inner, fullgraph=True, backend="aot_eager")
    for size in (8, 8, 12):
        inputs, targets = torch.randn(size, 4), torch.cdist(*[torch.rand(size, 2)] * 2)
        with torch.autocast("cpu", torch.bfloat16, enabled=autocast):
            loss = compiled(latents := layer(inputs), targets)
        expected = plain(latents.float(), targets)
        assert_close(*((x, *torch.autograd.grad(x, latents)) for x in (loss, expected)))
    (restored := QuotientLoss()).load_state_dict(inner.state_dict())
    assert restored.scale == pytest.approx(plain.scale) and plain.scale != 1

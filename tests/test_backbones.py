"""A backbone in ordinary PyTorch: its loss against a loop over episodes, and what it is told."""

from pkgutil import resolve_name

import numpy as np
import pytest
import torch
from torch.nn.functional import binary_cross_entropy_with_logits as cross_entropy

import qpwm
from qpwm import QpwmError
from qpwm.study.agent.models import BACKBONES, SAMPLING
from qpwm.study.agent.models.diagnostics import encode
from qpwm.study.agent.training.trainer import Trainer
from qpwm.study.config.loading import load_settings
from qpwm.study.config.settings import TrainingConfig
from qpwm.study.workflow.targets import in_all
from tests.conftest import inference_of
from tests.running import ROOT

LSTM = (ROOT / "examples/backbone/lstm.py").read_text()


@pytest.fixture
def trainer_of(data, tmp_path):
    def make(*edits, like="base", seeds=(0,), **training):
        text, path = LSTM, tmp_path / f"{len(list(tmp_path.iterdir()))}.py"
        for old, new in edits:
            assert old in text
            text = text.replace(old, new)
        path.write_text(text)
        mine = {"like": like, "backbone": f"{path}:Lstm"}
        s = load_settings({"preset": "smoke", "training": training, "definitions.mine": mine})
        config = TrainingConfig(s.definitions["mine"], s.model, s.training)
        return Trainer(config, seeds, data.experience, data.supervision, torch.device("cpu"))

    return make


def plain_loss(model, experience, episodes, discount):
    net, one_hot = model.backbone, torch.eye(6)[:, :5]  # NO_ACTION is the last row
    heads, predictions, n_steps = 0, [], 0
    for e in episodes:
        at = slice(*experience.histories.offsets[e : e + 2])
        seen = torch.tensor(experience.bank[experience.histories.observations[at]]).double()
        actions = one_hot[experience.histories.actions[at]]
        rewards, continues = (
            torch.tensor(x[at]).double() for x in (experience.rewards, ~experience.terminal)
        )
        states = [net.initial(1)]
        for action, frame in zip(actions, seen, strict=True):
            states.append(net.observe(states[-1], action[None], frame[None]))
        states = torch.cat(states[1:])
        values = model.head("value", states).detach()
        returns = values.clone()
        for t in reversed(range(len(states) - 1)):
            later = 0.05 * values[t + 1] + 0.95 * returns[t + 1]
            returns[t] = rewards[t + 1] + discount * continues[t + 1] * later
        for some, first in (states, 0), (net.imagine(states[:-1], actions[1:]), 1):
            heads += (model.head("reward", some) - rewards[first:]).square().sum()
            heads += (model.head("value", some) - returns[first:]).square().sum()
            heads += cross_entropy(
                model.head("continuation", some), continues[first:], reduction="sum"
            )
        predictions.append((net.expected(states[:-1], actions[1:]) - seen[1:]).square().sum(1))
        n_steps += len(states)
    return 5 * heads / 2 / n_steps + 5 * torch.cat(predictions).mean()


def test_the_packed_loss_and_gradients_are_those_of_a_loop(float64, trainer_of, data):
    trainer = trainer_of(seeds=(3, 4))
    draws = [trainer.batches.draw(seed, 0) for seed in trainer.seeds]
    losses = trainer.learner(*trainer.batches.pack(draws))["loss"]
    for loss, model, draw in zip(losses, trainer.learner.model.copies, draws, strict=True):
        plain = plain_loss(model, data.experience, draw.episodes, trainer.config.training.discount)
        torch.testing.assert_close(loss, plain)
        ours, theirs = (
            torch.autograd.grad(one, list(model.parameters()), retain_graph=True)
            for one in (loss, plain)
        )
        torch.testing.assert_close(ours, theirs)


def test_the_objective_sees_the_latents_that_are_scored(trainer_of, data):
    trainer = trainer_of(like="qp-stress")
    draw, targets = trainer.batches.draw(0, 0), data.supervision
    terms = trainer.learner(*trainer.batches.pack([draw]))
    latents = encode(inference_of(trainer), data.experience.bank, targets.histories)[draw.rows]
    assert (
        latents.shape[1]
        == trainer.config.model.latent
        == inference_of(trainer).start(1).shape[1] / 2
    )
    expected = qpwm.StressLoss()(latents, targets.profiles.distances(draw.rows))
    assert terms["auxiliary"].item() == pytest.approx(expected.item(), rel=1e-4)


def test_a_backbone_that_samples_resumes_to_the_same_weights(trainer_of):
    noisy = (
        "self.encoder(observation)]",
        "nn.functional.dropout(self.encoder(observation), 0.5, self.training)]",
    )
    whole, first, second = (trainer_of(noisy, updates=4, snapshots=1) for _ in range(3))
    list(whole.run())
    next(first.run())
    second.restore(first.state())
    list(second.run())
    torch.testing.assert_close(second.snapshots, whole.snapshots, rtol=0, atol=0)
    model = inference_of(whole)
    step = model.start(1), torch.tensor([0]), model.embed(np.ones((1, 4)))
    assert torch.equal(model.observe(*step), model.observe(*step))


def test_the_backbones_listed_as_sampling_are_those_that_sample():
    assert {name for name in BACKBONES if resolve_name(BACKBONES[name]).stochastic} == {*SAMPLING}


def test_only_a_backbone_that_decodes_has_an_observation_error(trainer_of):
    decoder = (
        "    def expected",
        "    def decode(self, state): return state[:, :4] + 3\n    def expected",
    )
    plain, decoding = (inference_of(trainer_of(*edits)) for edits in ([], [decoder]))
    assert plain.observation_errors(plain.start(1), np.ones((1, 4))).isnan()
    assert decoding.observation_errors(plain.start(1), np.ones((1, 4))) == 4


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (("(nn.Module)", ""), "must be a subclass of torch.nn.Module"),
        (("def imagine", "def dream"), r"has no imagine\(\)"),
        (("latent_size", "latent_dim"), "asks for 'latent_dim'. Did you mean 'latent_size'"),
        (
            ("2 * self.cell.hidden_size", "3"),
            r"initial\(\d+\) must return one tensor .* at least 16",
        ),
        (
            ("torch.cat(self.cell(inputs, state.chunk(2, dim=-1)), dim=-1)", "state, state"),
            r"observe\(\) must return a state like .* not tuple",
        ),
        ((".mean()}", "}"), "a tensor of one number"),
        (('"observation"', '"reward"'), "cannot name a term 'reward'"),
    ],
)
def test_a_faulty_backbone_is_told_what_to_mend(trainer_of, edit, message):
    with pytest.raises(QpwmError, match=message):
        trainer_of(edit).update()


def test_a_mask_of_infinities_is_no_divergence_but_such_a_weight_is(trainer_of):
    mask = (
        "super().__init__()",
        "super().__init__(); self.register_buffer('mask', -torch.ones(2) / 0)",
    )
    assert list(trainer_of(mask, updates=1, snapshots=1).run()) == [1]
    with pytest.raises(QpwmError, match="diverged"):
        list(trainer_of(updates=1, snapshots=1, learning_rate=1e39).run())


def test_a_study_of_a_custom_backbone_alone_leaves_out_what_needs_ours():
    mine = {"like": "base", "backbone": f"{ROOT}/examples/backbone/lstm.py:Lstm"}
    alone, both = (
        in_all(load_settings({"definitions.mine": mine, "conditions": c}))
        for c in ("mine", "mine,base")
    )
    assert set(both) - set(alone) == {"table_xq", "figure_xq"}

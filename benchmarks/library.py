"""The `base` update beside the same one on TorchRL's RSSM, at equal sizes, on one core."""

from collections.abc import Callable
from itertools import count

import torch
from tensordict import TensorDict
from tensordict.nn import TensorDictModule
from torch.nn.functional import one_hot
from torchrl import __version__ as torchrl_version
from torchrl.data import OneHot
from torchrl.modules.models.model_based import RSSMPosterior, RSSMPrior, RSSMRollout

from benchmarks.sample import PRESETS, Sample, load_sample
from benchmarks.timing import Figures, side_by_side
from qpwm.training.trainer import Trainer
from tests.reference.model import RSSM


def run() -> Figures:
    sample = load_sample()
    yield "torchrl", torchrl_version
    for preset in PRESETS:
        trainer = sample.trainer(sample.config(preset, "base"))
        theirs = _torchrl_update(sample, trainer)
        side_by_side(trainer.update, theirs, budget=0, rounds=1)
        our_time, their_time = side_by_side(trainer.update, theirs, budget=8)
        yield f"{preset}: ms per update", 1e3 * our_time
        yield f"{preset}: TorchRL ms per update", 1e3 * their_time
        yield f"{preset}: ratio", their_time / our_time


def _torchrl_update(sample: Sample, trainer: Trainer) -> Callable[[], None]:
    """TorchRL's prior, posterior and rollout, between the reference's encoder, heads and loss."""
    experience, size, training = sample.experience, trainer.config.model, trainer.config.training
    h, z, hidden, n_actions = size.deterministic, size.stochastic, size.hidden, experience.n_actions
    rollout = RSSMRollout(
        TensorDictModule(
            RSSMPrior(OneHot(n_actions), hidden, h, z, action_dim=n_actions),
            ["state", "belief", "action"],
            [("next", "prior_mean"), ("next", "prior_std"), "_", ("next", "belief")],
        ),
        TensorDictModule(
            RSSMPosterior(hidden, z, rnn_hidden_dim=h, obs_embed_dim=hidden),
            [("next", "belief"), ("next", "encoded")],
            [("next", "posterior_mean"), ("next", "posterior_std"), ("next", "state")],
        ),
    )
    rest = RSSM(size, experience.bank.shape[1], n_actions)  # its own recurrence stays unused
    adam = torch.optim.Adam([*rollout.parameters(), *rest.parameters()], training.learning_rate)
    updates = count()

    def update() -> None:
        draw = trainer.batches.draw(trainer.seeds[0], next(updates))
        observations, actions = rest.inputs(experience.bank, experience.histories, draw.episodes)
        inputs = {
            "state": torch.zeros(*actions.shape, z),
            "belief": torch.zeros(*actions.shape, h),
            "action": one_hot(actions.long() + 1, n_actions + 1)[..., 1:].float(),
            ("next", "encoded"): rest.encoder(observations),
        }
        out = rollout(TensorDict(inputs, actions.shape))["next"]
        latents = torch.cat([out["belief"], out["state"]], dim=-1)
        posterior, prior = (
            torch.distributions.Normal(out[f"{name}_mean"], out[f"{name}_std"], validate_args=False)
            for name in ("posterior", "prior")
        )
        terms = rest.errors(
            experience, draw, training.discount, observations, latents, posterior, prior
        )
        adam.zero_grad()
        (training.kl_weight * terms.pop("kl") + 5 * sum(terms.values())).backward()
        adam.step()

    return update

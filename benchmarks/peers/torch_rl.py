"""`base` on TorchRL's prior, posterior and rollout, with their defaults: nothing is compiled.

The encoder, heads and batches are those of `compiled`. The recurrence has our widths, but other
weights and noise, and one more layer in its prior, so its losses are not ours.
"""

from collections.abc import Callable
from itertools import count

import torch
from tensordict import TensorDict
from tensordict.nn import TensorDictModule
from torch.distributions import Normal, kl_divergence
from torch.nn.functional import embedding
from torchrl.data import OneHot
from torchrl.modules.models.model_based import RSSMPosterior, RSSMPrior, RSSMRollout

from benchmarks.peers.compiled import layout, prediction_errors, tensors
from benchmarks.peers.layers import StockRSSM
from qpwm.study.agent.objectives.objective import Supervision
from qpwm.study.agent.training.batches import Experience
from qpwm.study.agent.training.trainer import Trainer


def updater(
    trainer: Trainer, experience: Experience, supervision: Supervision
) -> Callable[[], float]:
    """Build TorchRL's RSSM at a trainer's size, and return a function that updates it once."""
    size, settings = trainer.config.model, trainer.config.training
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
    rest = StockRSSM(trainer.learner.model)  # for its encoder and heads alone
    data, updates = tensors(trainer, experience, supervision), count(trainer.done)
    weights = [*rollout.parameters(), *rest.parameters()]
    adam = torch.optim.Adam(weights, settings.learning_rate, fused=True)

    def update() -> float:
        """Make one Adam step on the trainer's next draw, and return the loss."""
        draw = trainer.batches.draw(trainer.seeds[0], next(updates))
        _, source, t, b = layout(data, draw.episodes, settings.batch)
        source = source.T
        inputs = {
            "state": torch.zeros(*source.shape, z),
            "belief": torch.zeros(*source.shape, h),
            "action": data["actions"][source],
            ("next", "encoded"): embedding(data["frames"][source], rest.encoder(data["bank"])),
        }
        out = rollout(TensorDict(inputs, source.shape))["next"][b, t]
        latents = torch.cat([out["belief"], out["state"]], dim=-1)
        posterior, prior = (
            Normal(out[f"{name}_mean"], out[f"{name}_std"], validate_args=False)
            for name in ("posterior", "prior")
        )
        errors = prediction_errors(rest, settings, data, latents, source[b, t], t, b)
        loss = (5 * errors + settings.kl_weight * kl_divergence(posterior, prior).sum(1)).mean()
        adam.zero_grad()
        loss.backward()
        adam.step()
        return loss.item()

    return update

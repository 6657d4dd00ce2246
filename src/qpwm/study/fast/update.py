"""The RSSM's loss and gradient on a CPU, one seed at a time, in compiled code and with no autograd.

It computes what `Learner` does. Only the objective, which sees a few latents, is left to PyTorch.
`d_x` is the gradient of the loss by `x`.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from qpwm.study.agent.models.backbone import PREDICTION_WEIGHT, RETURN_LAMBDA
from qpwm.study.agent.models.features import WIDE
from qpwm.study.agent.models.rssm import MIN_STD
from qpwm.study.agent.objectives.md import MetricDecoding
from qpwm.study.agent.objectives.objective import Objective
from qpwm.study.agent.training.batches import Batches, Draw
from qpwm.study.agent.training.learner import Learner
from qpwm.study.config.settings import TrainingConfig
from qpwm.study.fast.batches import Packed, pack_draw
from qpwm.study.fast.cpu import on_threads
from qpwm.study.fast.kernels import losses, recurrence
from qpwm.study.fast.kernels.frames import Bank, decode, encode, encode_backward
from qpwm.study.fast.kernels.layers import Head, Layer, ScalarHead, product, rows_at, zeros
from qpwm.study.fast.kernels.products import empty, multiply, padded
from qpwm.study.fast.kernels.rows import add_rows, sum_rows, through_relu

_SCALAR_HEADS = "reward", "continuation", "value"
_MLPS = "encoder", "prior", "observation", *_SCALAR_HEADS


class FusedUpdate:
    """Computes a learner's loss and gradients with the CPU's kernels, a seed to a thread."""

    def __init__(self, config: TrainingConfig, learner: Learner, batches: Batches) -> None:
        self._objective, self._coefficient = learner.objective, config.condition.coefficient
        weights = dict(learner.model.named_parameters())
        gradients = {name: torch.zeros_like(weight) for name, weight in weights.items()}
        self._gradients, bank = list(gradients.values()), Bank(learner.bank.numpy())
        self._seeds = [
            _SeedUpdate(
                config, learner, batches, bank, _of_seed(weights, m), _of_seed(gradients, m)
            )
            for m in range(len(self._gradients[0]))
        ]

    def __call__(self, draws: Sequence[Draw]) -> tuple[dict[str, Tensor], list[Tensor]]:
        """Compute the terms of the loss, [M] each, and the gradients of the learner's weights."""
        by_seed = on_threads(_SeedUpdate.learn_from_replay, self._seeds, draws)
        table = np.array([list(seed_terms.values()) for seed_terms in by_seed], np.float32)
        terms = dict(zip(by_seed[0], map(torch.from_numpy, table.T), strict=True))
        d_objective: list[Tensor] = []
        if self._objective is not None:
            finals = np.stack(on_threads(_SeedUpdate.final_latents, self._seeds, draws))
            latents = torch.from_numpy(finals).requires_grad_()
            terms |= _objective_terms(self._objective, latents, draws)
            weighted = self._coefficient * terms["auxiliary"]
            trained = (weight for weight in self._objective.parameters() if weight.requires_grad)
            d_finals, *d_objective = torch.autograd.grad(
                weighted.sum(), [latents, *trained], materialize_grads=True
            )
            terms["loss"] = terms["loss"] + weighted
            on_threads(_SeedUpdate.learn_from_finals, self._seeds, d_finals.detach().numpy())
        on_threads(_SeedUpdate.learn_encoder, self._seeds)
        return terms, self._gradients + d_objective


def _objective_terms(
    objective: Objective, latents: Tensor, draws: Sequence[Draw]
) -> dict[str, Tensor]:
    """Apply the objective to the supervised histories' latents. Only MD has kernels for that."""
    rows = torch.from_numpy(np.stack([draw.rows for draw in draws]))
    if isinstance(objective, MetricDecoding):
        from qpwm.study.fast.metric_decoding import metric_decoding_loss  # only MD's jobs load it

        return metric_decoding_loss(objective, latents, rows)
    return objective(latents, rows, torch.from_numpy(np.stack([draw.uniforms for draw in draws])))


def _of_seed(stacks: Mapping[str, Tensor], m: int) -> dict[str, np.ndarray]:
    """Take seed `m`'s part of each tensor, as a view that follows Adam's steps and a restore."""
    return {name: stack.detach().numpy()[m] for name, stack in stacks.items()}


class _Tape(NamedTuple):
    """The values of each packed step that the filter records for its backward pass."""

    noise: np.ndarray
    inputs: np.ndarray  # (the latent before, the action, 1)
    gates: np.ndarray  # the GRU's (reset, update, new)
    carried: np.ndarray  # what the h before adds to those gates
    hidden: np.ndarray  # the posterior's hidden layer
    posterior: np.ndarray


class _SeedUpdate:
    """One seed's forward and backward passes. Its public methods are called in order."""

    def __init__(
        self,
        config: TrainingConfig,
        learner: Learner,
        batches: Batches,
        bank: Bank,
        weights: Mapping[str, np.ndarray],
        gradients: Mapping[str, np.ndarray],
    ) -> None:
        self._size, self._training, self._batches = config.model, config.training, batches
        self._weights, self._gradients = weights, gradients
        self._bank, self._unit = bank, float(learner.model.weights()["feature_unit"][0])
        self._scratch = np.zeros(len(bank.features), int)
        self._rewards, self._continues = learner.rewards.numpy(), learner.continues.numpy()

        def layer(name: str) -> Layer:
            """Gather a linear layer's weight and bias with their gradients."""
            weight, bias = f"{name}.weight", f"{name}.bias"
            return Layer(weights[weight], gradients[weight], weights[bias], gradients[bias])

        self._layers = {name: [layer(f"{name}.0"), layer(f"{name}.1")] for name in _MLPS}

    def learn_from_replay(self, draw: Draw) -> dict[str, float]:
        """Compute L_WM and its terms on the replay, and backpropagate it as far as the evidence."""
        frames, replay, self._supervised = pack_draw(self._batches, draw, self._scratch)
        self._strips = self._bank.strips(frames, self._scratch)
        first, last = self._layers["encoder"]
        self._embedded = encode(first, self._strips)
        self._evidence = last(self._embedded)
        self._d_evidence = zeros(*self._evidence.shape)
        self._prepare_filter()
        latents, tape = self._filter(replay, draw.noise)
        d_latents, d_posterior = zeros(*latents.shape), empty(*tape.posterior.shape)
        terms = {"observation": self._observation_loss(frames, replay, latents, d_latents)}
        terms |= self._scalar_losses(replay, latents, d_latents)
        kl = self._kl_loss(latents, tape.posterior, d_latents, d_posterior)
        self._filter_backward(replay, latents, tape, d_latents, d_posterior)
        loss = PREDICTION_WEIGHT * sum(terms.values()) + self._training.kl_weight * kl
        return {"loss": loss, **terms, "kl": kl}

    def final_latents(self, draw: Draw) -> np.ndarray:
        """Filter the supervised histories, and return each one's last latent."""
        latents, tape = self._filter(self._supervised, draw.history_noise)
        self._supervised_pass = latents, tape
        return latents[self._supervised.finals]

    def learn_from_finals(self, d_finals: np.ndarray) -> None:
        """Backpropagate the objective's gradient from those last latents to the evidence."""
        latents, tape = self._supervised_pass
        d_latents, d_posterior = zeros(*latents.shape), zeros(*tape.posterior.shape)
        d_latents[self._supervised.finals] = d_finals
        self._filter_backward(self._supervised, latents, tape, d_latents, d_posterior)
        del self._supervised_pass

    def learn_encoder(self) -> None:
        """Backpropagate the evidence's gradient, now complete, through the encoder."""
        first, last = self._layers["encoder"]
        d_embedded = zeros(*self._embedded.shape)
        last.backward(self._embedded, self._d_evidence, d_embedded)
        through_relu(d_embedded, self._embedded)
        encode_backward(first, self._strips, d_embedded)
        del self._strips

    def _prepare_filter(self) -> None:
        """Lay out the filter's current weights for the kernels, and zero their gradients."""
        w = self._weights
        w_input = np.concatenate([w["w_z"], w["w_action"], w["b_input"]])
        shared = w["recurrent.weight"], w["w_post"], w["posterior.weight"]
        self._padded_weights = [padded(weight) for weight in (w_input, *shared)]
        self._transposed_weights = [padded(weight.T) for weight in (w["w_z"], *shared)]
        for name, gradient in self._gradients.items():
            if not name.startswith(_MLPS):
                gradient.fill(0)

    def _filter(self, steps: Packed, drawn: Tensor) -> tuple[np.ndarray, _Tape]:
        """Run the RSSM along packed sequences, and return their latents and the backward's tape."""
        n, size, n_actions = len(steps.source), self._size, len(self._weights["w_action"])
        inputs = zeros(n, size.latent + n_actions + 1)
        inputs[:, size.latent : -1], inputs[:, -1] = steps.actions, 1
        gates, carried = empty(n, 3 * size.deterministic), empty(n, 3 * size.deterministic)
        hidden, noise = (
            rows_at(self._evidence, steps.frames),
            rows_at(drawn.numpy(), steps.unpacked),
        )
        posterior, latents = empty(n, 2 * size.stochastic), empty(n, size.latent)
        tape = _Tape(noise, inputs, gates, carried, hidden, posterior)
        biases = self._weights["recurrent.bias"], self._weights["posterior.bias"]
        recurrence.forward(steps.widths, *self._padded_weights, *biases, MIN_STD, *tape, latents)
        return latents, tape

    def _filter_backward(
        self,
        steps: Packed,
        latents: np.ndarray,
        tape: _Tape,
        d_latents: np.ndarray,
        d_posterior: np.ndarray,
    ) -> None:
        """Backpropagate through time, adding to the gradients of the weights and the evidence."""
        h, z = self._size.deterministic, self._size.stochastic
        d_hidden, gradients = empty(*tape.hidden.shape), self._gradients
        recurrence.backward(
            steps.widths, *self._transposed_weights, *tape, d_hidden, d_posterior, d_latents
        )
        add_rows(d_hidden, steps.frames, self._d_evidence)
        # The tape's `gates` and `carried` now hold their gradients.
        d_input = product(tape.inputs[:, h:].T, tape.gates)
        gradients["w_z"] += d_input[:z]
        gradients["w_action"] += d_input[z:-1]
        gradients["b_input"] += d_input[-1:]
        later = slice(steps.widths[0], None)
        for gradient, inputs, d_outputs in (
            (gradients["recurrent.weight"], tape.inputs[later, :h], tape.carried[later]),
            (gradients["w_post"], latents[:, :h], d_hidden),
            (gradients["posterior.weight"], tape.hidden, d_posterior),
        ):
            multiply(inputs.T, d_outputs, gradient, gradient, False)
        for name, d_outputs in ("recurrent", tape.carried), ("posterior", d_posterior):
            total = empty(1, d_outputs.shape[1])
            sum_rows(d_outputs, total)
            gradients[f"{name}.bias"] += total

    def _observation_loss(
        self, frames: np.ndarray, steps: Packed, latents: np.ndarray, d_latents: np.ndarray
    ) -> float:
        """Return the decoder's mean squared error, and backpropagate it into `d_latents`."""
        head, n = Head(self._layers["observation"], latents), len(latents)
        slope, seen = 2 * PREDICTION_WEIGHT / n, frames[steps.frames]
        if self._bank.features.shape[1] <= WIDE:
            errors = self._unit * head.outputs() - self._bank.features.take(seen, 0)
            head.backward(slope * self._unit * errors, d_latents)
            return float(np.square(errors).sum()) / n
        hidden = np.full((n, self._size.hidden + 1), self._unit, np.float32)
        hidden[:, :-1] *= head.hidden
        total, d_hidden = decode(head.last, self._strips, hidden, steps.frames, slope)
        head.backward_from_hidden(self._unit * d_hidden[:, :-1], d_latents)
        return (total + float(self._bank.squared_norms[seen].sum())) / n

    def _scalar_losses(
        self, steps: Packed, latents: np.ndarray, d_latents: np.ndarray
    ) -> dict[str, float]:
        """Return the reward, continuation and value errors, and backpropagate to `d_latents`."""
        heads = {name: ScalarHead(self._layers[name], latents) for name in _SCALAR_HEADS}
        reward, logit, value = (head.outputs() for head in heads.values())
        rewards, continues = self._rewards[steps.source], self._continues[steps.source]
        discount, advantages = self._training.discount, np.zeros_like(value)
        on_arrival = rewards + discount * continues * value
        losses.advantages(steps.widths, value, on_arrival, discount * RETURN_LAMBDA, advantages)
        softplus = np.maximum(logit, 0) + np.log1p(np.exp(-abs(logit)))
        errors = np.square(reward - rewards), softplus - logit * continues, np.square(advantages)
        slopes = 2 * (reward - rewards), np.exp(logit - softplus) - continues, -2 * advantages
        for head, slope in zip(heads.values(), slopes, strict=True):
            head.backward(PREDICTION_WEIGHT / len(slope) * slope, d_latents)
        return {
            name: float(error.sum()) / len(error) for name, error in zip(heads, errors, strict=True)
        }

    def _kl_loss(
        self,
        latents: np.ndarray,
        posterior: np.ndarray,
        d_latents: np.ndarray,
        d_posterior: np.ndarray,
    ) -> float:
        """Return the mean KL divergence, and backpropagate it to `d_latents` and `d_posterior`."""
        n, h = len(latents), self._size.deterministic
        head = Head(self._layers["prior"], latents[:, :h])
        prior, nats = head.outputs(), empty(n, self._size.stochastic)
        losses.kl(posterior, prior, MIN_STD, self._training.kl_weight / n, nats, d_posterior)
        head.backward(prior, d_latents[:, :h])  # `prior` now holds its gradient
        return float(nats.sum()) / n

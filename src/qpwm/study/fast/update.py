"""The RSSM's loss and gradient on a CPU, one seed at a time, in compiled code and with no autograd.

It computes what `Learner` does. Only the objective, which sees a few latents, is left to PyTorch.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from qpwm.study.agent.models.backbone import PREDICTION_WEIGHT, RETURN_LAMBDA
from qpwm.study.agent.models.devices import on_threads
from qpwm.study.agent.models.features import WIDE
from qpwm.study.agent.models.recurrence import MIN_STD
from qpwm.study.agent.training.batches import Batches, Draw, Packed
from qpwm.study.agent.training.learner import Learner
from qpwm.study.config.settings import TrainingConfig
from qpwm.study.fast.kernels import losses, recurrence
from qpwm.study.fast.kernels.frames import Bank, decode, encode, encode_backward
from qpwm.study.fast.kernels.layers import Head, Layer, ScalarHead, product, rows_at, zeros
from qpwm.study.fast.kernels.products import ZERO, empty, multiply, padded
from qpwm.study.fast.kernels.rows import add_rows, sum_rows, through_relu

_HEADS = "encoder", "prior", "observation", "reward", "continuation", "value"


class Fused:
    def __init__(self, config: TrainingConfig, learner: Learner, batches: Batches) -> None:
        self._objective, self._coefficient = learner.objective, config.condition.coefficient
        if self._objective is not None:
            self._objective.fused = True
        weights = dict(learner.model.named_parameters())
        gradients = {name: torch.zeros_like(weight) for name, weight in weights.items()}
        self._gradients, bank = list(gradients.values()), Bank(learner.bank.numpy())
        self._seeds = [
            _Seed(config, learner, batches, bank, _of_seed(weights, m), _of_seed(gradients, m))
            for m in range(len(self._gradients[0]))
        ]

    def __call__(self, draws: Sequence[Draw]) -> tuple[dict[str, Tensor], list[Tensor]]:
        """The terms of the loss, and the gradients of the learner's parameters."""
        found = on_threads(_Seed.replay, self._seeds, draws)
        table = np.array([list(one.values()) for one in found], np.float32)
        terms, own = dict(zip(found[0], map(torch.from_numpy, table.T), strict=True)), []
        if self._objective is not None:
            finals = np.stack(on_threads(_Seed.finals, self._seeds))
            latents = torch.from_numpy(finals).requires_grad_()
            rows, uniforms = (
                torch.from_numpy(np.stack([getattr(draw, name) for draw in draws]))
                for name in ("rows", "uniforms")
            )
            terms |= self._objective(latents, rows, uniforms)
            weighted = self._coefficient * terms["auxiliary"]
            trained = (weight for weight in self._objective.parameters() if weight.requires_grad)
            d_finals, *own = torch.autograd.grad(
                weighted.sum(), [latents, *trained], materialize_grads=True
            )
            terms["loss"] = terms["loss"] + weighted
            on_threads(_Seed.learn_from_finals, self._seeds, d_finals.detach().numpy())
        on_threads(_Seed.learn_encoder, self._seeds)
        return terms, self._gradients + own


def _of_seed(stacks: Mapping[str, Tensor], m: int) -> dict[str, np.ndarray]:
    """Views, which follow Adam's steps and a restored checkpoint."""
    return {name: stack.detach().numpy()[m] for name, stack in stacks.items()}


class _Tape(NamedTuple):
    """What the filter's backward pass needs, for each packed step."""

    noise: np.ndarray
    inputs: np.ndarray
    gates: np.ndarray
    carried: np.ndarray
    hidden: np.ndarray
    posterior: np.ndarray


class _Seed:
    """Its methods are the stages of an update, in order."""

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
        self._w, self._d = weights, gradients
        self._bank, self._unit = bank, float(learner.model.weights()["feature_unit"][0])
        self._places = np.zeros(len(bank.features), int)
        self._rewards, self._continues = learner.rewards.numpy(), learner.continues.numpy()
        self._layers = {
            name: [
                Layer(
                    *(
                        of[f"{name}.{i}.{part}"]
                        for part in ("weight", "bias")
                        for of in (weights, gradients)
                    )
                )
                for i in range(2)
            ]
            for name in _HEADS
        }

    def replay(self, draw: Draw) -> dict[str, float]:
        """L_WM and its terms, with its gradient as far back as the evidence."""
        frames, replay, self._supervised = self._batches.pack_apart(draw, self._places)
        self._strips, (first, last) = (
            self._bank.strips(frames, self._places),
            self._layers["encoder"],
        )
        self._embedded = encode(first, self._strips)
        self._evidence = last(self._embedded)
        self._d_evidence = zeros(*self._evidence.shape)
        self._prepare_filter()
        latents, tape = self._filter(replay, rows_at(draw.noise.numpy(), replay.unpacked))
        d_latents, d_posterior = zeros(*latents.shape), empty(*tape.posterior.shape)
        terms = {"observation": self._observation(frames, replay, latents, d_latents)}
        terms |= self._outcomes(replay, latents, d_latents)
        kl = self._kl(latents, tape.posterior, d_latents, d_posterior)
        self._filter_backward(replay, latents, tape, d_latents, d_posterior)
        loss = PREDICTION_WEIGHT * sum(terms.values()) + self._training.kl_weight * kl
        return {"loss": loss, **terms, "kl": kl}

    def finals(self) -> np.ndarray:
        """The latents of the supervised histories, which get no noise."""
        self._encoded = self._filter(self._supervised, ZERO)
        return self._encoded[0][self._supervised.finals]

    def learn_from_finals(self, d_finals: np.ndarray) -> None:
        latents, tape = self._encoded
        d_latents, d_posterior = zeros(*latents.shape), zeros(*tape.posterior.shape)
        d_latents[self._supervised.finals] = d_finals
        self._filter_backward(self._supervised, latents, tape, d_latents, d_posterior)
        del self._encoded

    def learn_encoder(self) -> None:
        (first, last), d_embedded = self._layers["encoder"], zeros(*self._embedded.shape)
        last.backward(self._embedded, self._d_evidence, d_embedded)
        through_relu(d_embedded, self._embedded)
        encode_backward(first, self._strips, d_embedded)
        del self._strips

    def _prepare_filter(self) -> None:
        w = self._w
        w_input = np.concatenate([w["w_z"], w["w_action"], w["b_input"]])
        shared = w["recurrent.weight"], w["w_post"], w["posterior.weight"]
        self._forward = [padded(one) for one in (w_input, *shared)]
        self._backward = [padded(one.T) for one in (w["w_z"], *shared)]
        for name, gradient in self._d.items():
            if not name.startswith(_HEADS):
                gradient.fill(0)

    def _filter(self, steps: Packed, noise: np.ndarray) -> tuple[np.ndarray, _Tape]:
        n, size, n_actions = len(steps.source), self._size, len(self._w["w_action"])
        inputs = zeros(n, size.latent + n_actions + 1)
        inputs[:, size.latent : -1], inputs[:, -1] = steps.actions, 1
        gates, carried = empty(n, 3 * size.deterministic), empty(n, 3 * size.deterministic)
        hidden, posterior = (
            rows_at(self._evidence, steps.frames),
            empty(n, size.stochastic + noise.shape[1]),
        )
        tape, latents = (
            _Tape(noise, inputs, gates, carried, hidden, posterior),
            empty(n, size.latent),
        )
        biases = self._w["recurrent.bias"], self._w["posterior.bias"]
        recurrence.forward(steps.widths, *self._forward, *biases, MIN_STD, *tape, latents)
        return latents, tape

    def _filter_backward(
        self,
        steps: Packed,
        latents: np.ndarray,
        tape: _Tape,
        d_latents: np.ndarray,
        d_posterior: np.ndarray,
    ) -> None:
        d_hidden, d, h = empty(*tape.hidden.shape), self._d, self._size.deterministic
        recurrence.backward(steps.widths, *self._backward, *tape, d_hidden, d_posterior, d_latents)
        add_rows(d_hidden, steps.frames, self._d_evidence)
        d_input, z = product(tape.inputs[:, h:].T, tape.gates), self._size.stochastic
        d["w_z"] += d_input[:z]
        d["w_action"] += d_input[z:-1]
        d["b_input"] += d_input[-1:]
        later, n_out = slice(steps.widths[0], None), d_posterior.shape[1]
        for gradient, inputs, d_outputs in (
            (d["recurrent.weight"], tape.inputs[later, :h], tape.carried[later]),
            (d["w_post"], latents[:, :h], d_hidden),
            (d["posterior.weight"][:, :n_out], tape.hidden, d_posterior),
        ):
            multiply(inputs.T, d_outputs, gradient, gradient, False)
        for name, d_outputs in ("recurrent", tape.carried), ("posterior", d_posterior):
            sum_rows(d_outputs, total := empty(1, d_outputs.shape[1]))
            d[f"{name}.bias"][:, : total.shape[1]] += total

    def _observation(
        self, frames: np.ndarray, steps: Packed, latents: np.ndarray, d_latents: np.ndarray
    ) -> float:
        head, n = Head(self._layers["observation"], latents), len(latents)
        slope, seen = 2 * PREDICTION_WEIGHT / n, frames[steps.frames]
        if self._bank.features.shape[1] <= WIDE:
            errors = self._unit * head.outputs() - self._bank.features.take(seen, 0)
            head.backward(slope * self._unit * errors, d_latents)
            return float(np.square(errors).sum()) / n
        hidden = np.full((n, self._size.hidden + 1), self._unit, np.float32)
        hidden[:, :-1] *= head.hidden
        total, d_hidden = decode(head.last, self._strips, hidden, steps.frames, slope)
        head.backward_from(self._unit * d_hidden[:, :-1], d_latents)
        return (total + float(self._bank.sizes[seen].sum())) / n

    def _outcomes(
        self, steps: Packed, latents: np.ndarray, d_latents: np.ndarray
    ) -> dict[str, float]:
        heads = {name: ScalarHead(self._layers[name], latents) for name in _HEADS[3:]}
        reward, logit, value = (head.outputs() for head in heads.values())
        rewards, continues = self._rewards[steps.source], self._continues[steps.source]
        discount, advantages = self._training.discount, np.zeros_like(value)
        on_arrival = rewards + discount * continues * value
        losses.advantages(steps.widths, value, on_arrival, discount * RETURN_LAMBDA, advantages)
        surprise = np.maximum(logit, 0) + np.log1p(np.exp(-abs(logit)))
        errors = np.square(reward - rewards), surprise - logit * continues, np.square(advantages)
        slopes = 2 * (reward - rewards), np.exp(logit - surprise) - continues, -2 * advantages
        for head, slope in zip(heads.values(), slopes, strict=True):
            head.backward(PREDICTION_WEIGHT / len(slope) * slope, d_latents)
        return {name: float(e.sum()) / len(e) for name, e in zip(heads, errors, strict=True)}

    def _kl(
        self,
        latents: np.ndarray,
        posterior: np.ndarray,
        d_latents: np.ndarray,
        d_posterior: np.ndarray,
    ) -> float:
        n, h = len(latents), self._size.deterministic
        head = Head(self._layers["prior"], latents[:, :h])
        prior, nats = head.outputs(), empty(n, self._size.stochastic)
        losses.kl(posterior, prior, MIN_STD, self._training.kl_weight / n, nats, d_posterior)
        head.backward(prior, d_latents[:, :h])
        return float(nats.sum()) / n

"""The RSSM's loss and gradient on a CPU, one seed at a time, in compiled code and with no autograd.

It computes what `Learner` does. Only the objective, which sees a few latents, is left to PyTorch.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from qpwm.config.settings import TrainingConfig
from qpwm.kernels import losses, recurrence
from qpwm.kernels.layers import Head, Layer, ScalarHead, product, rows_at, zeros
from qpwm.kernels.products import ZERO, empty, multiply, padded
from qpwm.kernels.rows import add_rows, dots, sum_rows
from qpwm.models.backbone import PREDICTION_WEIGHT, RETURN_LAMBDA
from qpwm.models.devices import on_threads
from qpwm.models.features import WIDE
from qpwm.models.recurrence import MIN_STD
from qpwm.training.batches import Batches, Draw, Packed
from qpwm.training.learner import Learner

_HEADS = "encoder", "prior", "observation", "reward", "continuation", "value"


class Fused:
    def __init__(self, config: TrainingConfig, learner: Learner, batches: Batches) -> None:
        self._objective, self._coefficient = learner.objective, config.condition.coefficient
        if self._objective is not None:
            self._objective.fused = True
        weights = dict(learner.model.named_parameters())
        gradients = {name: torch.zeros_like(weight) for name, weight in weights.items()}
        self._gradients = list(gradients.values())
        self._seeds = [
            _Seed(config, learner, batches, _of_seed(weights, m), _of_seed(gradients, m))
            for m in range(len(self._gradients[0]))
        ]

    def __call__(self, draws: Sequence[Draw]) -> tuple[dict[str, Tensor], list[Tensor]]:
        """The terms of the loss, and the gradients of the learner's parameters."""
        found = on_threads(_Seed.replay, self._seeds, draws)
        table = np.array([list(one.values()) for one in found], np.float32)
        terms, own = dict(zip(found[0], map(torch.from_numpy, table.T), strict=True)), []
        if self._objective is not None:
            finals = np.stack(on_threads(_Seed.encode, self._seeds))
            latents = torch.from_numpy(finals).requires_grad_()
            rows, uniforms = (
                torch.from_numpy(np.stack([getattr(draw, name) for draw in draws]))
                for name in ("rows", "uniforms")
            )
            terms |= self._objective(latents, rows, uniforms)
            weighted = self._coefficient * terms["auxiliary"]
            trained = (weight for weight in self._objective.parameters() if weight.requires_grad)
            d_finals, *own = torch.autograd.grad(weighted.sum(), [latents, *trained])
            terms["loss"] = terms["loss"] + weighted
            on_threads(_Seed.learn_from_finals, self._seeds, d_finals.numpy())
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
        weights: Mapping[str, np.ndarray],
        gradients: Mapping[str, np.ndarray],
    ) -> None:
        self._size, self._training, self._batches = config.model, config.training, batches
        self._w, self._d = weights, gradients
        self._bank, self._unit = learner.bank.numpy(), float(learner.model.feature_unit[0])
        self._places = np.zeros(len(self._bank), int)
        self._sizes = np.einsum("ij,ij->i", self._bank, self._bank)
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
        self._frames = empty(len(frames) + self._size.hidden + 1, self._bank.shape[1])
        seen = self._bank.take(frames, 0, self._frames[: len(frames)], "clip")
        self._encoder = Head(self._layers["encoder"], seen)
        self._evidence = self._encoder.outputs()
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

    def encode(self) -> np.ndarray:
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
        self._encoder.backward(self._d_evidence)
        del self._encoder, self._frames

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
        slope = 2 * PREDICTION_WEIGHT / n
        if self._bank.shape[1] <= WIDE:
            errors = self._unit * head.outputs() - self._encoder.inputs[steps.frames]
            head.backward(slope * self._unit * errors, d_latents)
            return float(np.square(errors).sum()) / n
        # As in `squared_errors`, no prediction is formed. With the last layer below the frames,
        # one product gives x W' and W W', and one more the gradient.
        last, both, n_frames = head.last, self._frames, len(frames)
        both[n_frames:-1], both[-1:] = last.weight, last.bias
        products = empty(len(both), len(both) - n_frames)
        multiply(both, last.weight.T, ZERO, products[:, :-1], False)
        dots(both, last.bias, 0, products[:, -1])
        hidden = np.full((n, products.shape[1]), self._unit, np.float32)
        hidden[:, :-1] *= head.hidden
        projected = products[steps.frames]
        half = product(hidden, products[n_frames:]) - projected
        head.backward_from(slope * self._unit * half[:, :-1], d_latents)
        shares = zeros(*products.shape)
        add_rows(-hidden, steps.frames, shares)
        multiply(hidden.T, hidden, ZERO, shares[n_frames:], False)
        d_last = product(slope * shares.T, both)
        last.d_weight[:], last.d_bias[:] = d_last[:-1], d_last[-1:]
        return (
            float(((half - projected) * hidden).sum() + self._sizes[frames][steps.frames].sum()) / n
        )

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

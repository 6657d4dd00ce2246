"""The RSSM's filter over a packed batch, with its backward pass written out, for a GPU.

A packed batch lists time step 0 of every sequence, then step 1 of those that have one, and so on.
Sequences are sorted longest first, so the `widths[t]` rows of step t continue the first rows of
step t - 1. With h the GRU state (size D) and z the stochastic state, one step is

    reset, update, new = GRU gates of (drive + z W_z,  h W_h + b_h)
    h = update * h + (1 - update) * new
    mean, raw_std = relu(evidence + h W_post) W_out + b_out
    z = mean + std(raw_std) * noise

`drive` (from the action) and `evidence` (from the observation) are not recurrent and come in ready.
Autograd would spend a small product per step on each weight's gradient. Here the loops carry only
what is recurrent, and each weight's gradient is one large product at the end. That saves
a GPU many launches. A CPU would gain little, and uses autograd: see docs/performance.md.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable
from torch.nn.functional import softplus

from qpwm.study.agent.models.rssm import MIN_STD, RecurrentModel


class _Weights(NamedTuple):
    """The weights that the filter's loop uses, or their gradients."""

    w_z: Tensor
    w_h: Tensor
    b_h: Tensor
    w_post: Tensor
    w_out: Tensor
    b_out: Tensor


def gpu_filter(
    model: RecurrentModel, widths: Sequence[int], drives: Tensor, evidence: Tensor, noise: Tensor
) -> tuple[Tensor, Tensor]:
    """Compute what `model.filter` does, as one operation with a hand-written backward pass."""
    weights = _Weights(
        model.w_z,
        model.recurrent.weight,
        model.recurrent.bias,
        model.w_post,
        model.posterior.weight,
        model.posterior.bias,
    )
    return _Filter.apply(widths, drives, evidence, noise, *weights)


def _split_rows(tensor: Tensor, sizes: Sequence[int]) -> Sequence[Tensor]:
    """Cut a packed tensor [M, N, ...] into views that have these numbers of rows."""
    # The loops make thousands of views. Untracked ones cost less, but would mislead a compiler.
    split = (
        torch.split_with_sizes if torch.compiler.is_compiling() else torch.unsafe_split_with_sizes
    )
    return split(tensor, list(sizes), 1)


def _by_step(widths: Sequence[int], *tensors: Tensor) -> Iterator[tuple[Tensor, ...]]:
    """Iterate over time, giving each packed tensor's rows of that step as a view."""
    return zip(*(_split_rows(tensor, widths) for tensor in tensors), strict=True)


def _continued_rows(widths: Sequence[int], tensor: Tensor) -> Sequence[Tensor]:
    """List, for each time step after the first, the rows of the step before that it continues."""
    sizes = [n for t in range(1, len(widths)) for n in (widths[t], widths[t - 1] - widths[t])]
    return _split_rows(tensor, [*sizes, widths[-1]])[:-1:2]


class _Filter(torch.autograd.Function):
    """The filter as one operation for autograd. `d_x` is the loss's gradient by `x`."""

    @staticmethod
    def forward(
        ctx: Any, widths: Sequence[int], drive: Tensor, evidence: Tensor, noise: Tensor, *w: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Run the recurrence in place, and return every step's latent and posterior."""
        w_z, w_h, b_h, w_post, w_out, b_out = w
        n_rows, size = drive.shape[1], w_h.shape[1]
        # Each buffer starts as its bias, and the loop finishes it in place.
        gates, hidden, z = drive.clone(), evidence.clone(), MIN_STD * noise
        carried, posterior = b_h.repeat(1, n_rows, 1), b_out.repeat(1, n_rows, 1)
        h = drive.new_zeros(len(drive), n_rows, size)

        before = list(zip(_continued_rows(widths, h), _continued_rows(widths, z), strict=True))
        gru = _by_step(widths, gates, gates[..., : 2 * size], *gates.chunk(3, dim=-1))
        carry = _by_step(widths, carried, *carried.split(2 * size, dim=-1))
        rest = _by_step(widths, h, z, noise, hidden, posterior, *posterior.chunk(2, dim=-1))
        for t, step in enumerate(zip(gru, carry, rest, strict=True)):
            (gates_t, both, reset, update, new), (carried_t, carried_both, carried_new) = step[:2]
            h_t, z_t, noise_t, hidden_t, posterior_t, mean, raw_std = step[2]
            if t:
                h_before, z_before = before[t - 1]
                gates_t.baddbmm_(z_before, w_z)
                carried_t.baddbmm_(h_before, w_h)
                h_t.copy_(h_before)
            both.add_(carried_both).sigmoid_()
            new.addcmul_(reset, carried_new).tanh_()
            h_t.sub_(new).mul_(update).add_(new)
            posterior_t.baddbmm_(hidden_t.baddbmm_(h_t, w_post).relu_(), w_out)
            z_t.add_(mean).addcmul_(softplus(raw_std.contiguous()), noise_t)

        ctx.widths = widths
        ctx.save_for_backward(h, z, gates, carried, hidden, posterior, noise, *w)
        return torch.cat([h, z], dim=-1), posterior

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_latent: Tensor, d_posterior: Tensor) -> tuple[Tensor | None, ...]:
        """Backpropagate through time, and then find each weight's gradient in one product."""
        widths = ctx.widths
        h, z, gates, carried, hidden, posterior, noise, *w = ctx.saved_tensors
        w_z, w_h, _, w_post, w_out, _ = (weight.mT for weight in w)
        size = h.shape[-1]

        # Local derivatives, for all steps at once. The loop multiplies them by what arrives.
        reset, update, new = gates.chunk(3, dim=-1)
        keep = 1 - update
        by_new = torch.ops.aten.tanh_backward(keep, new)
        by_reset = torch.ops.aten.sigmoid_backward(by_new * carried[..., 2 * size :], reset)
        by_update = (h - new).mul_(keep)
        d_gates = torch.cat([by_reset, by_update, by_new], dim=-1)
        d_carried = torch.cat([by_reset, by_update, by_new.mul_(reset)], dim=-1)
        by_std = posterior[..., z.shape[-1] :].clone().sigmoid_().mul_(noise)
        active = hidden.sign()

        d_h, d_z = (part.clone() for part in d_latent.split([size, z.shape[-1]], dim=-1))
        d_posterior, d_hidden = d_posterior.clone(), torch.zeros_like(hidden)
        before = list(zip(_continued_rows(widths, d_h), _continued_rows(widths, d_z), strict=True))
        head = _by_step(
            widths, d_z, by_std, d_posterior, *d_posterior.chunk(2, dim=-1), d_hidden, active
        )
        gru = _by_step(widths, d_h, update, d_gates, d_carried)
        per_gate = _by_step(
            widths, *(x.unflatten(-1, (-1, size)) for x in (d_h, d_gates, d_carried))
        )
        for t, step in reversed(list(enumerate(zip(head, gru, per_gate, strict=True)))):
            d_z_t, by_std_t, d_posterior_t, d_mean, d_raw_std, d_hidden_t, active_t = step[0]
            (d_h_t, update_t, d_gates_t, d_carried_t), (arriving, *to_scale) = step[1:]
            d_mean.add_(d_z_t)
            d_raw_std.addcmul_(d_z_t, by_std_t)
            d_h_t.baddbmm_(d_hidden_t.baddbmm_(d_posterior_t, w_out).mul_(active_t), w_post)
            for derivative in to_scale:
                derivative.mul_(arriving)
            if t:
                d_h_before, d_z_before = before[t - 1]
                d_h_before.addcmul_(d_h_t, update_t).baddbmm_(d_carried_t, w_h)
                d_z_before.baddbmm_(d_gates_t, w_z)

        h_before, z_before = (torch.cat([x[:, :0], *_continued_rows(widths, x)], 1) for x in (h, z))
        d_weights = _Weights(
            w_z=z_before.mT @ d_gates[:, widths[0] :],
            w_h=h_before.mT @ d_carried[:, widths[0] :],
            b_h=d_carried.sum(1, keepdim=True),
            w_post=h.mT @ d_hidden,
            w_out=hidden.mT @ d_posterior,
            b_out=d_posterior.sum(1, keepdim=True),
        )
        return None, d_gates, d_hidden, None, *d_weights

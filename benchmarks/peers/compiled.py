"""Our model in `torch.nn`'s layers under `torch.compile`, with fused Adam.

Unrolling every step takes minutes to compile, so the recurrence is compiled `CHUNK` steps at a
time, at a fixed batch size, and runs as far as the batch's longest sequence. The model's loss is a
second graph, on the real steps alone, and the objective a third. Methods share the first two.
"""

from collections.abc import Callable
from itertools import count

import numpy as np
import torch
from torch.distributions import Normal
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy, embedding, softplus

from benchmarks.peers import LAMBDA, arrays
from benchmarks.peers.layers import StockRSSM, stock_head
from qpwm.study.agent.objectives.objective import Supervision
from qpwm.study.agent.training.batches import Experience
from qpwm.study.agent.training.trainer import Trainer

CHUNK = 4


def updater(
    trainer: Trainer, experience: Experience, supervision: Supervision
) -> Callable[[], float]:
    """Copy a trainer's first seed, and return a function that makes its next update."""
    model, head = StockRSSM(trainer.learner.model), stock_head(trainer.learner.objective)
    settings, condition = trainer.config.training, trainer.config.condition
    data, scale, n = tensors(trainer, experience, supervision), torch.ones(()), settings.batch
    weights, updates = [*model.parameters(), *head.parameters()], count(trainer.done)
    adam = torch.optim.Adam(weights, settings.learning_rate, fused=True)
    # `fullgraph` makes it an error, and not a silent slowing, if any of them is left uncompiled.
    chunk, loss_of, objective = (
        f and torch.compile(f, fullgraph=True, dynamic=False)
        for f in (observe, model_loss, OBJECTIVES.get(condition.objective))
    )

    def update() -> float:
        """Make one Adam step on the trainer's next draw, and return the loss."""
        draw = trainer.batches.draw(trainer.seeds[0], next(updates))
        sequences = np.append(draw.episodes, len(experience.histories) + draw.rows)
        lengths, source, t, b = layout(data, sequences, n, CHUNK)
        noise = torch.zeros(*source.shape, model.sizes[1])
        real = torch.arange(len(source)) < lengths[:, None]
        noise.transpose(0, 1)[real] = torch.cat([draw.noise, draw.history_noise])
        embedded = embedding(data["frames"][source], model.encoder(data["bank"]))
        # With a gradient like the later states, or the first chunk would need another graph.
        latent = torch.zeros(len(sequences), sum(model.sizes), requires_grad=True)
        chunks = []
        inputs = (x.split(CHUNK) for x in (data["actions"][source], embedded, noise))
        for part in zip(*inputs, strict=True):
            latent, outputs = chunk(model, latent, *part)
            chunks.append(outputs)
        outputs = torch.cat(chunks).flatten(0, 1)
        steps = outputs.index_select(0, t * len(sequences) + b), source[t, b], t, b
        for tensor in steps:
            torch._dynamo.mark_dynamic(tensor, 0)
        loss = loss_of(model, settings, data, *steps)
        if objective:
            ends = (lengths[n:] - 1) * len(sequences) + torch.arange(n, len(sequences))
            z = outputs.index_select(0, ends)[:, : latent.shape[1]].contiguous()
            auxiliary = objective(head, scale, data, z, torch.tensor(draw.rows))
            loss = loss + condition.coefficient * auxiliary
        adam.zero_grad()
        loss.backward()
        adam.step()
        return loss.item()

    return update


def tensors(trainer, experience, supervision):
    """Gather the update's data as tensors, with the matrix that sums decayed TD errors."""
    data = {
        name: torch.from_numpy(array)
        for name, array in arrays(trainer, experience, supervision).items()
    }
    time = torch.arange(data["lengths"].max())
    decay = (trainer.config.training.discount * LAMBDA) ** (time[:, None] - time).abs()
    return data | {"decay": decay.tril()}


def layout(data, sequences, n_replay, multiple=1):
    """Pad the drawn sequences to one length, which is a `multiple` of some number.

    It returns their lengths [B], each step's place in the data [L, B], and the time and the
    sequence of each real step of the replay.
    """
    lengths = data["lengths"][sequences]
    time = torch.arange(lengths.max() + -lengths.max() % multiple)[:, None]
    b, t = (time < lengths[:n_replay]).T.nonzero().T.contiguous()
    return (
        lengths,
        data["starts"][sequences] + torch.minimum(time, lengths - 1),
        t.clone(),
        b.clone(),
    )


def gaussian(outputs):
    """Read a layer's outputs as a diagonal Gaussian."""
    mean, raw_std = outputs.chunk(2, dim=-1)
    return Normal(mean, softplus(raw_std) + 0.1, validate_args=False)


def observe(model, latent, actions, embedded, noise):
    """Filter some steps, and return the last latent, and each step's beside its posterior."""
    (h, z), outputs = latent.split(model.sizes, 1), []
    for action, seen, normal in zip(actions, embedded.unbind(), noise, strict=True):
        h = model.gru(torch.cat([z, action], 1), h)
        posterior = model.posterior(torch.cat([h, seen], 1))
        q = gaussian(posterior)
        z = q.mean + q.stddev * normal
        outputs.append(torch.cat([h, z, posterior], 1))
    return torch.cat([h, z], 1), torch.stack(outputs)


def model_loss(model, settings, data, outputs, source, t, b):
    """Compute L_WM from the filter's outputs at the replay's real steps."""
    latents, posteriors = outputs.tensor_split([sum(model.sizes)], 1)
    q, p = gaussian(posteriors), gaussian(model.prior(latents[:, : model.sizes[0]]))
    # Written out, since `kl_divergence` breaks the graph.
    kl = (p.scale / q.scale).log() + (q.scale**2 + (q.loc - p.loc) ** 2) / (2 * p.scale**2) - 0.5
    errors = prediction_errors(model, settings, data, latents, source, t, b)
    return (5 * errors + settings.kl_weight * kl.sum(1)).mean()


def prediction_errors(model, settings, data, latents, source, t, b):
    """Sum the errors of the observation, reward, continuation and value heads at each step."""
    rewards, continues = data["rewards"][source], data["continues"][source]
    values = model.value(latents)[:, 0]
    with torch.no_grad():  # lambda returns as decayed sums of TD errors, which needs no loop
        on_arrival = rewards + settings.discount * continues * values
        td_errors = (on_arrival.roll(-1) - values) * (t.roll(-1) > 0)
        grid = torch.zeros(settings.batch, len(data["decay"])).index_put((b, t), td_errors)
        returns = values + (grid @ data["decay"])[b, t]
    decoded, logits = model.observation(latents), model.continuation(latents)[:, 0]
    return (
        (model.feature_unit * decoded - data["bank"][data["frames"][source]]).square().sum(1)
        + (model.reward(latents)[:, 0] - rewards).square()
        + binary_cross_entropy_with_logits(logits, continues, reduction="none")
        + (values - returns).square()
    )


def distances(data, rows):
    """Look up the test distances [B, B] among these histories."""
    classes = data["classes"][rows]
    return data["distances"][classes[:, None], classes]


def rnc(head, scale, data, z, rows):
    """Compute the response-neighbourhood contrastive loss."""
    others = ~torch.eye(len(z), dtype=torch.bool)
    positive = (distances(data, rows) < 0.2) & others
    log_p = torch.where(others, -(z[:, None] - z).square().sum(2) / 0.1, -1e30).log_softmax(1)
    return -((log_p * positive).sum(1) / positive.sum(1).clamp(min=1)).sum() / positive.any(1).sum()


def tr(head, scale, data, z, rows):
    """Compute the loss of test-response regression."""
    responses = data["responses"][rows].mT
    return cross_entropy(head(z).view(responses.shape), responses)


def md(head, scale, data, z, rows):
    """Compute the loss of metric decoding."""
    i, j = torch.triu_indices(len(z), len(z), 1)
    z_i, z_j = z.index_select(0, i), z.index_select(0, j)
    decoded = head(torch.cat([z_i + z_j, z_i * z_j, (z_i - z_j).abs()], 1))[:, 0]
    return (decoded - distances(data, rows)[i, j]).square().mean()


def bds(head, scale, data, z, rows):
    """Compute the loss of belief distillation, with a 2-D Gaussian."""
    outputs = head(z)
    std, rho = softplus(outputs[:, 2:4]) + 0.1, 0.99 * outputs[:, 4].tanh()
    x, y = ((data["belief_values"][:, None] - outputs[:, :2]) / std).unbind(2)
    surprise = (x**2 - 2 * rho * x * y + y**2) / (2 * (1 - rho**2))
    surprise = surprise + (2 * np.pi * std[:, 0] * std[:, 1] * (1 - rho**2).sqrt()).log()
    return (data["beliefs"][rows] * surprise.T).sum(1).mean()


def qp(head, scale, data, z, rows):
    """Compute the loss of quotient preservation, and move its scale."""
    i, j = torch.triu_indices(len(z), len(z), 1)
    d_z, d_t = torch.pdist(z), distances(data, rows)[i, j]
    fitted = ((d_z * d_t).sum() / d_z.square().sum()).detach()
    moved = (0.99 * scale + 0.01 * fitted).clamp(0.1, 10)
    scale.copy_(moved)
    return (moved * d_z - d_t).square().mean()


OBJECTIVES = {"rnc": rnc, "tr": tr, "md": md, "bds": bds, "qp": qp}

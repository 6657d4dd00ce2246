"""Our model in JAX: one jitted update, with `lax.scan`, optax's Adam and donated buffers.

The data stay on the device, where each batch is gathered and padded to the longest sequence there
is. All that does not depend on the state is computed before the scan. The heads run on the real
steps, whose number is rounded up to a multiple of `BUCKET`; each multiple is compiled once.
"""

from collections.abc import Callable
from functools import partial
from itertools import count

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.nn import log_softmax, relu, sigmoid, softplus

from benchmarks.peers import LAMBDA, arrays
from benchmarks.peers.layers import StockRSSM, stock_head
from qpwm.study.agent.objectives.objective import Supervision
from qpwm.study.agent.training.batches import Experience
from qpwm.study.agent.training.trainer import Trainer

BUCKET = 256


def updater(
    trainer: Trainer, experience: Experience, supervision: Supervision
) -> Callable[[], float]:
    """Copy a trainer's first seed, and return a function that makes its next update."""
    model, head = StockRSSM(trainer.learner.model), stock_head(trainer.learner.objective)
    named, updates = (
        [*model.named_parameters(), *head.named_parameters("head")],
        count(trainer.done),
    )
    weights = {name: jnp.array(weight.detach().numpy().T) for name, weight in named}
    data = jax.device_put(
        arrays(trainer, experience, supervision) | {"unit": model.feature_unit.numpy()}
    )
    longest = int(data["lengths"].max())
    state = weights, optax.adam(trainer.config.training.learning_rate).init(weights), np.float32(1)

    def update() -> float:
        """Make one Adam step on the trainer's next draw, and return the loss."""
        nonlocal state
        draw = trainer.batches.draw(trainer.seeds[0], next(updates))
        sequences = np.append(draw.episodes, len(experience.histories) + draw.rows)
        real = np.arange(longest) < trainer.batches.lengths[sequences, None]
        noise = np.zeros((*real.shape, draw.noise.shape[1]), np.float32)
        noise[real] = np.concatenate([draw.noise, draw.history_noise])
        n_steps = len(draw.noise) + -len(draw.noise) % BUCKET
        batch = data, sequences, draw.rows, noise
        state, loss = jax.block_until_ready(step(trainer.config, n_steps, state, *batch))
        return float(loss)

    return update


@partial(jax.jit, static_argnames=["config", "n_steps"], donate_argnames="state")
def step(config, n_steps, state, *batch):
    """Make one Adam step, and return the new weights, moments and scale, and the loss."""
    weights, moments, scale = state
    differentiated = jax.value_and_grad(partial(total_loss, config, n_steps), has_aux=True)
    (loss, scale), gradients = differentiated(weights, scale, *batch)
    changes, moments = optax.adam(config.training.learning_rate).update(gradients, moments)
    return (optax.apply_updates(weights, changes), moments, scale), loss


def total_loss(config, n_steps, w, scale, data, sequences, rows, noise):
    """Compute L_WM plus the weighted objective on one draw, and QP's next scale."""
    settings, n_h, n = config.training, config.model.deterministic, config.training.batch
    longest = noise.shape[1]
    lengths, time = data["lengths"][sequences], jnp.arange(longest)[:, None]
    source = data["starts"][sequences] + jnp.minimum(time, lengths - 1)  # [L, B]
    b, t = jnp.nonzero((time < lengths[:n]).T, size=n_steps)  # of the replay's real steps
    latents, posteriors = observe(w, data, source, noise.swapaxes(0, 1))

    x, at = latents[t, b], source[t, b]
    values = mlp(w, "value", x)[:, 0]
    grid = jnp.zeros((longest, n)).at[t, b].set(jax.lax.stop_gradient(values))
    rewards, continues = data["rewards"][source[:, :n]], data["continues"][source[:, :n]]
    returns = lambda_returns(rewards, settings.discount * continues, grid, time < lengths[:n])
    decoded = data["unit"] * mlp(w, "observation", x)
    errors = (
        jnp.square(decoded - data["bank"][data["frames"][at]]).sum(1)
        + jnp.square(mlp(w, "reward", x)[:, 0] - rewards[t, b])
        + optax.sigmoid_binary_cross_entropy(mlp(w, "continuation", x)[:, 0], continues[t, b])
        + jnp.square(values - returns[t, b])
    )
    (q_mean, q_std), (p_mean, p_std) = map(
        gaussian, (posteriors[t, b], mlp(w, "prior", x[:, :n_h]))
    )
    kl = jnp.log(p_std / q_std) + (q_std**2 + (q_mean - p_mean) ** 2) / (2 * p_std**2) - 0.5
    real = jnp.arange(len(x)) < lengths[:n].sum()
    loss = (5 * errors + settings.kl_weight * kl.sum(1)).mean(where=real)
    if name := config.condition.objective:
        z = latents[lengths[n:] - 1, jnp.arange(n, len(sequences))]
        auxiliary, scale = OBJECTIVES[name](w, scale, data, z, rows)
        loss += config.condition.coefficient * auxiliary
    return loss, scale


def observe(w, data, source, noise):
    """Filter the padded batch, and return its latents and posteriors, [L, B, ...]."""
    n_h, n_z = len(w["gru.weight_hh"]), noise.shape[2]
    w_h, w_embedded = jnp.split(w["posterior.0.weight"], [n_h])
    seen = relu(linear(w, "encoder.0", data["bank"])) @ w_embedded + w["posterior.0.bias"]

    def cell(carry, inputs):
        """Take one step of the RSSM, for `lax.scan`."""
        (h, z), (action, seen, noise) = carry, inputs
        from_z = jnp.concatenate([z, action], 1) @ w["gru.weight_ih"] + w["gru.bias_ih"]
        from_h = h @ w["gru.weight_hh"] + w["gru.bias_hh"]
        reset, keep = jnp.split(sigmoid(from_z[:, :-n_h] + from_h[:, :-n_h]), 2, 1)
        h = keep * h + (1 - keep) * jnp.tanh(from_z[:, -n_h:] + reset * from_h[:, -n_h:])
        posterior = linear(w, "posterior.2", relu(h @ w_h + seen))
        mean, std = gaussian(posterior)
        z = mean + std * noise
        return (h, z), (jnp.concatenate([h, z], 1), posterior)

    start = jnp.zeros((source.shape[1], n_h)), jnp.zeros((source.shape[1], n_z))
    inputs = data["actions"][source], seen[data["frames"][source]], noise
    return jax.lax.scan(cell, start, inputs)[1]


def lambda_returns(rewards, discounts, values, valid):
    """Compute the lambda-returns [L, B] of padded episodes, by a scan from their ends."""

    def back(later, inputs):
        """Back up the return by one step."""
        reward, discount, next_value, has_next, value = inputs
        backed_up = reward + discount * ((1 - LAMBDA) * next_value + LAMBDA * later)
        return (jnp.where(has_next, backed_up, value),) * 2

    inputs = rewards[1:], discounts[1:], values[1:], valid[1:], values[:-1]
    return values.at[:-1].set(jax.lax.scan(back, values[-1], inputs, reverse=True)[1])


def linear(w, name, x):
    """Apply the linear layer that has this name."""
    return x @ w[f"{name}.weight"] + w[f"{name}.bias"]


def mlp(w, name, x):
    """Apply the MLP of two or three layers that has this name."""
    x = linear(w, f"{name}.0", x)
    for layer in (f"{name}.2", f"{name}.4"):
        if f"{layer}.weight" in w:
            x = linear(w, layer, relu(x))
    return x


def gaussian(outputs):
    """Read a layer's outputs as a diagonal Gaussian's mean and standard deviation."""
    mean, raw_std = jnp.split(outputs, 2, -1)
    return mean, softplus(raw_std) + 0.1


def distances(data, rows):
    """Look up the test distances [B, B] among these histories."""
    classes = data["classes"][rows]
    return data["distances"][classes[:, None], classes]


def squared_distances(z):
    """Compute the squared Euclidean distances [B, B] between latents."""
    centred = z - z.mean(0)
    norms = jnp.square(centred).sum(1)
    return norms[:, None] + norms - 2 * centred @ centred.T


def rnc(w, scale, data, z, rows):
    """Compute the response-neighbourhood contrastive loss."""
    others = ~np.eye(len(z), dtype=bool)
    positive = (distances(data, rows) < 0.2) & others
    log_p = log_softmax(jnp.where(others, -squared_distances(z) / 0.1, -1e30))
    per_anchor = log_p.sum(1, where=positive) / positive.sum(1).clip(1)
    return -per_anchor.mean(where=positive.any(1)), scale


def tr(w, scale, data, z, rows):
    """Compute the loss of test-response regression."""
    responses = data["responses"][rows]
    logits = mlp(w, "head", z).reshape(responses.mT.shape)
    return -(log_softmax(logits, 1) * responses.mT).sum(1).mean(), scale


def md(w, scale, data, z, rows):
    """Compute the loss of metric decoding."""
    i, j = np.triu_indices(len(z), 1)
    decoded = mlp(w, "head", jnp.concatenate([z[i] + z[j], z[i] * z[j], abs(z[i] - z[j])], 1))
    return jnp.square(decoded[:, 0] - distances(data, rows)[i, j]).mean(), scale


def bds(w, scale, data, z, rows):
    """Compute the loss of belief distillation, with a 2-D Gaussian."""
    outputs = mlp(w, "head", z)
    (mean, std), rho = gaussian(outputs[:, :4]), 0.99 * jnp.tanh(outputs[:, 4])
    x, y = jnp.unstack((data["belief_values"][:, None] - mean) / std, axis=2)
    surprise = (x**2 - 2 * rho * x * y + y**2) / (2 * (1 - rho**2))
    surprise += jnp.log(2 * np.pi * std[:, 0] * std[:, 1] * jnp.sqrt(1 - rho**2))
    return (data["beliefs"][rows] * surprise.T).sum(1).mean(), scale


def qp(w, scale, data, z, rows):
    """Compute the loss of quotient preservation, and move its scale."""
    i, j = np.triu_indices(len(z), 1)
    d_z, d_t = jnp.sqrt(squared_distances(z)[i, j].clip(1e-12)), distances(data, rows)[i, j]
    fitted = jax.lax.stop_gradient(d_z @ d_t / (d_z @ d_z))
    scale = (0.99 * scale + 0.01 * fitted).clip(0.1, 10)
    return jnp.square(scale * d_z - d_t).mean(), scale


OBJECTIVES = {"rnc": rnc, "tr": tr, "md": md, "bds": bds, "qp": qp}

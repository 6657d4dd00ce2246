"""Test-response regression in JAX: `targets` are plain arrays, and the loss is a cross-entropy."""

import jax
import numpy as np
import optax
from jax import numpy as jnp

import qpwm

train = qpwm.collect("popgym:popgym-RepeatPreviousEasy-v0", 200, seed=1, beliefs=False)
observations = train.padded(range(200)).observations  # [B, L, 4]
steps, chances = train.targets(range(200))  # [B, C], and [B, C, tests, outcomes]


def loss(weights):
    latents = states(weights, observations)[np.c_[:200], steps]  # at every cut of every history
    logits = jnp.tensordot(latents, weights["head"], 1)
    return -(chances * jax.nn.log_softmax(logits)).sum() / chances.sum()


def states(weights, observations):
    """Stands for your own model: a plain recurrent network's states [B, L, 32]."""

    def step(state, seen):
        return (jnp.tanh(seen @ weights["seen"] + state @ weights["state"]),) * 2

    first = jnp.zeros((len(observations), 32))
    return jax.lax.scan(step, first, observations.swapaxes(0, 1))[1].swapaxes(0, 1)


shapes = {"seen": (4, 32), "state": (32, 32), "head": (32, *chances.shape[2:])}
rng = np.random.default_rng(0)
weights = {name: 0.1 * rng.standard_normal(shape, np.float32) for name, shape in shapes.items()}
optimiser, gradient = optax.adam(0.01), jax.jit(jax.grad(loss))
moments = optimiser.init(weights)
for _ in range(100):
    changes, moments = optimiser.update(gradient(weights), moments)
    weights = optax.apply_updates(weights, changes)

heldout = qpwm.collect("popgym:popgym-RepeatPreviousEasy-v0", 200, beliefs=False)
latents = states(weights, heldout.padded(range(200)).observations)
score = qpwm.score(np.asarray(latents)[range(200), heldout.lengths - 1], heldout)
print(score)

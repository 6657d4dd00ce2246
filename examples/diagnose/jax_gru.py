"""A GRU in plain JAX, which needs no torch. This one is untrained.

qpwm diagnose jax_gru.py:agent popgym-RepeatPreviousEasy-v0
"""

import jax
import jax.numpy as jnp


@jax.jit
def gru(weights, hidden, suit):
    seen = jax.nn.one_hot(suit, 4)
    reset, update = jax.nn.sigmoid(weights["gates"] @ jnp.concatenate([seen, hidden]))
    proposed = jnp.tanh(weights["new"] @ jnp.concatenate([seen, reset * hidden]))
    hidden = update * hidden + (1 - update) * proposed
    return hidden, (weights["head"] @ hidden).argmax()


class Adapter:
    def __init__(self, weights):
        self.weights = weights

    def initial(self):
        return jnp.zeros(32)

    def step(self, state, observation, action, reward):
        return gru(self.weights, state, observation)


shapes = {"gates": (2, 32, 36), "new": (32, 36), "head": (4, 32)}
keys = dict(zip(shapes, jax.random.split(jax.random.key(0), 3), strict=True))
agent = Adapter({name: jax.random.normal(keys[name], shape) / 6 for name, shape in shapes.items()})

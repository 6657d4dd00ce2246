"""Naive CEM: one episode at a time, and every plan stepped to its end."""

import numpy as np
import torch
from torch.nn.functional import one_hot

from qpwm.study.agent.planning.cem import plan_draws
from qpwm.study.agent.planning.scoring import ENDED


def returns(model, root, plans, discount):
    latent = root.expand(len(plans), -1)
    total, running = root.new_zeros(len(plans)), root.new_ones(len(plans))
    for t in range(plans.shape[1]):
        latent = model.imagine(latent, plans[:, t])
        reward, continues = model.outcome(latent)
        total += discount**t * running * reward
        running = running * continues
        running[running < ENDED] = 0
    return total + discount ** plans.shape[1] * running * model.value(latent)


def cem(model, root, draws, n_elites, discount):
    counts = torch.ones(draws.shape[2], model.n_actions, dtype=torch.long)  # [horizon, A]
    best_return, best_action = -torch.inf, None
    for uniforms in draws:
        plans = (counts.cumsum(1) <= uniforms[..., None] * counts[0].sum()).sum(-1)
        scores = returns(model, root, plans, discount).float()
        order = scores.argsort(descending=True, stable=True)
        counts = one_hot(plans[order[:n_elites]], model.n_actions).sum(0)
        if scores[order[0]] > best_return:
            best_return, best_action = scores[order[0]], int(plans[order[0], 0])
    return best_action


def plain_policy(model, bank, settings, discount, key):
    """A policy for `play` that keeps a latent and last action for each episode."""
    memory = {}

    def act(time, episode, frame):
        evidence = model.embed((bank[frame] if len(bank) else frame)[None])
        latent, action = memory.get(episode, (model.start(1), -1))
        latent = model.observe(latent, torch.tensor([action]), evidence)
        draws = plan_draws(settings, key, np.array([episode]), time)[0]
        memory[episode] = latent, cem(model, latent, draws, settings.elites, discount)
        return memory[episode][1]

    def policy(time, episodes, _, frames):
        return np.array([act(time, *step) for step in zip(episodes.tolist(), frames, strict=True)])

    return policy

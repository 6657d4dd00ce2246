"""What the two agents share: the task, and one row of measurements for each moment of training."""

import csv
from pathlib import Path

import gymnasium
import numpy as np
import popgym  # noqa: F401, for its ids
import torch

import qpwm

TASK = "popgym-RepeatPreviousEasy-v0"  # name the suit that was shown three steps before this one
EPISODES = 30


def padded(histories):
    """Observations [H, L] in the environment's own space, the actions before them, and lengths."""
    _, actions, lengths = histories.padded(range(len(histories)))
    seen = [torch.tensor(histories.episode(row)[0]) for row in range(len(histories))]
    observations = torch.nn.utils.rnn.pad_sequence(seen, batch_first=True)
    return observations, torch.from_numpy(actions), torch.from_numpy(lengths)


def mean_return(new_policy):
    """Of `new_policy()`, on the same episodes for every agent: -1 to 1, and -.5 by chance."""
    env, returns = gymnasium.make(TASK), np.zeros(EPISODES)
    for episode in range(EPISODES):
        (observation, _), act, over = env.reset(seed=10**6 + episode), new_policy(), False
        while not over:
            observation, reward, over, _, _ = env.step(act(observation))
            returns[episode] += reward
    return returns.mean()


def record(out, agent, seed, steps, latents, histories, returned):
    score = qpwm.score(latents, histories)
    figures = {"alignment": score.alignment, "probe": score.probe, "return": returned}
    row = {"agent": agent, "seed": seed, "steps": steps}
    row |= {name: round(float(value), 4) for name, value in figures.items()}
    print(row, flush=True)
    with Path(out).open("a", newline="") as file:
        writer = csv.DictWriter(file, row, lineterminator="\n")
        if not file.tell():
            writer.writeheader()
        writer.writerow(row)

"""Train a plain GRU to have the tests' geometry, score it, and save its latents for `qpwm iqd`."""

import argparse

import numpy as np
import torch
from torch import nn

import qpwm

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("train", help="from the target export_train")
parser.add_argument("heldout", help="from the target export_heldout")
parser.add_argument("--updates", type=int, default=500)
parser.add_argument("--paper", action="store_true", help="use the paper's loss in place of ours")
parser.add_argument("--compile", action="store_true")
parser.add_argument("--autocast", action="store_true")
args = parser.parse_args()
torch.manual_seed(0)
train, heldout = qpwm.load_histories(args.train), qpwm.load_histories(args.heldout)


class Encoder(nn.Module):
    """A GRU that turns each padded history into its state at the last step."""

    def __init__(self, n_inputs, n_actions, size=32):
        super().__init__()
        self.observation = nn.Linear(n_inputs, size)
        self.action = nn.Embedding(n_actions + 1, size)
        self.gru = nn.GRU(size, size, batch_first=True)

    def forward(self, observations, actions, lengths):
        inputs = self.observation(observations.flatten(2).float()) + self.action(actions + 1)
        states, _ = self.gru(inputs)
        return states[torch.arange(len(states)), lengths - 1]


def encode(histories, rows):
    """Compute the latents of these rows of the histories."""
    return encoder(*map(torch.from_numpy, histories.padded(rows)))


encoder = Encoder(train.padded([0]).observations[0, 0].size, train.n_actions)
optimiser = torch.optim.Adam(encoder.parameters(), 3e-3)
sampler = qpwm.PairSampler(train, seed=0)
quotient = qpwm.QuotientLoss() if args.paper else qpwm.StressLoss()
loss_of = torch.compile(quotient, fullgraph=True) if args.compile else quotient

for _ in range(args.updates):
    rows, test_distances = sampler.sample(64)
    with torch.autocast("cpu", torch.bfloat16, enabled=args.autocast):
        latents = encode(train, rows)
        loss = loss_of(latents, torch.from_numpy(test_distances))  # add your own terms
        if not args.paper:
            gaps = latents[:, :8] - torch.from_numpy(train.anchors(rows))
            loss = 5 * loss + gaps.square().sum(1).mean()
    optimiser.zero_grad()
    loss.backward()
    optimiser.step()

torch.save({"encoder": encoder.state_dict(), "quotient": quotient.state_dict()}, "gru.pt")
with torch.no_grad():
    batches = np.array_split(range(len(heldout)), 20)
    latents = torch.cat([encode(heldout, rows) for rows in batches])
np.save("latents.npy", latents.numpy())
print(qpwm.score(latents, heldout))

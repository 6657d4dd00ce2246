"""An LSTM agent laid out as in CleanRL: `network`, `lstm` and `actor`. This one is untrained.

qpwm diagnose cleanrl_lstm.py:agent popgym-RepeatPreviousEasy-v0
"""

import torch
from torch import nn


class Adapter:
    def __init__(self, model):
        self.model = model

    def initial(self):
        shape = self.model.lstm.num_layers, 1, self.model.lstm.hidden_size
        return torch.zeros(shape), torch.zeros(shape)

    @torch.no_grad()
    def step(self, state, observation, action, reward):
        features = self.model.network(torch.as_tensor(observation)[None])
        output, state = self.model.lstm(features[None], state)
        return state, self.model.actor(output).argmax()


parts = {"network": nn.Embedding(4, 16), "lstm": nn.LSTM(16, 32), "actor": nn.Linear(32, 4)}
agent = Adapter(nn.ModuleDict(parts))

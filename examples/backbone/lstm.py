"""A deterministic LSTM world model. qpwm adds the reward, continuation and value heads."""

import torch
from torch import nn


class Lstm(nn.Module):
    """An LSTM whose state is (h, c). h is the latent, and the cell c is only carried along."""

    def __init__(self, n_features, n_actions, latent_size, hidden_size):
        super().__init__()
        self.encoder = nn.Sequential(nn.Linear(n_features, hidden_size), nn.ReLU())
        self.cell = nn.LSTMCell(n_actions + hidden_size, latent_size)
        self.predictor = nn.Sequential(
            nn.Linear(latent_size + n_actions, hidden_size),
            nn.ReLU(),
            nn.Linear(hidden_size, n_features),
        )

    def initial(self, count):
        """Return the state before the first observation."""
        return torch.zeros(count, 2 * self.cell.hidden_size)

    def observe(self, state, action, observation):
        """Return the state after an action and the observation that follows it."""
        inputs = torch.cat([action, self.encoder(observation)], dim=-1)
        return torch.cat(self.cell(inputs, state.chunk(2, dim=-1)), dim=-1)

    def imagine(self, state, action):
        """Predict the state after an action, by observing what the model expects to see."""
        return self.observe(state, action, self.expected(state, action))

    def loss(self, states, actions, observations, mask):
        """Compute the squared error in predicting each next observation."""
        errors = self.expected(states[:, :-1], actions[:, 1:]) - observations[:, 1:]
        return {"observation": 5 * errors.square().sum(-1)[mask[:, 1:]].mean()}

    def expected(self, state, action):
        """Predict the observation that follows an action."""
        return self.predictor(torch.cat([state.chunk(2, dim=-1)[0], action], dim=-1))

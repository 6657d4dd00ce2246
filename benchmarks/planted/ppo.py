"""A small PPO with an LSTM, which trains on whole episodes and has a switch for each fault."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import gymnasium
import numpy as np
import torch
from torch import Tensor, nn
from torch.distributions import Categorical

_SIZE, _EPISODES, _EPOCHS = 48, 64, 4
_ROUNDS = 120
_NEVER = 10**9

State = tuple[Tensor, Tensor]


@dataclass
class Faults:
    reset_every: int = _NEVER  # steps
    window: int = _NEVER  # steps through which gradients flow
    masked: slice | None = None  # the entries that the encoder is not given
    fined_action: int | None = None  # which costs a whole episode's prize in training


class Agent(nn.Module):
    """An actor and a critic on one LSTM. Its state is `(h, c)` and the step's number."""

    def __init__(self, env: gymnasium.Env, faults: Faults) -> None:
        super().__init__()
        self.faults, entries = faults, env.observation_space.shape[0]
        self.lstm = nn.LSTM(entries, _SIZE)
        self.actor, self.critic = nn.Linear(_SIZE, env.action_space.n), nn.Linear(_SIZE, 1)
        nn.init.orthogonal_(self.lstm.weight_ih_l0, 4)
        nn.init.constant_(self.lstm.bias_hh_l0[_SIZE : 2 * _SIZE], 1)  # the forget gate

    def forward(self, seen: Tensor, state: State, first: int) -> tuple[Tensor, State]:
        """Give the LSTM's outputs [L, B, Z] for observations [L, B, F] from step `first` on."""
        every, window, outputs = self.faults.reset_every, self.faults.window, []
        cuts = [t for t in range(1, len(seen)) if not (first + t) % every or not t % window]
        for time, part in zip([0, *cuts], self._encoded(seen).tensor_split(cuts), strict=True):
            kept = (first + time) % every != 0
            output, state = self.lstm(part, tuple(kept * one.detach() for one in state))
            outputs.append(output)
        return torch.cat(outputs), state

    def _encoded(self, seen: Tensor) -> Tensor:
        if self.faults.masked:
            seen = seen.clone()
            seen[..., self.faults.masked] = 0
        return seen

    def initial(self) -> tuple[np.ndarray, ...]:
        return *np.zeros((2, _SIZE), np.float32), np.array(0)

    @torch.no_grad()
    def step_many(self, states: list[Any], observations: list[Any], *_: Any) -> tuple[list, list]:
        h, c, times = (np.stack(part) for part in zip(*states, strict=True))
        kept = torch.tensor(times % self.faults.reset_every != 0)[:, None]
        state = tuple((kept * torch.from_numpy(part))[None] for part in (h, c))
        output, (h, c) = self.lstm(self._encoded(torch.tensor(np.stack(observations)))[None], state)
        states = list(zip(h[0].numpy(), c[0].numpy(), times + 1, strict=True))
        return states, self.actor(output[0]).argmax(1).tolist()

    def step(self, state: Any, observation: Any, *_: Any) -> tuple[Any, int]:
        (state,), (action,) = self.step_many([state], [observation])
        return state, action


def train(agent: Agent, make: Callable[[], gymnasium.Env], discount: float, seed: int) -> None:
    envs, optimiser = [make() for _ in range(_EPISODES)], torch.optim.Adam(agent.parameters(), 0.01)
    for number, env in enumerate(envs):
        env.reset(seed=seed * _EPISODES + number)
    for _ in range(_ROUNDS):
        seen, actions, rewards, running = _rollouts(agent, envs)
        rewards = (
            rewards / rewards.abs().max().clamp(1e-9) - (actions == agent.faults.fined_action) * 1.0
        )
        returns = rewards * running
        for time in reversed(range(len(returns) - 1)):
            returns[time] += discount * returns[time + 1]
        actions, returns = actions[running], returns[running]
        for epoch in range(_EPOCHS):
            outputs = agent(seen, _blank(), 0)[0][running]
            policy, values = Categorical(logits=agent.actor(outputs)), agent.critic(outputs)[:, 0]
            if not epoch:
                before, leads = policy.log_prob(actions).detach(), returns - values.detach()
                leads = (leads - leads.mean()) / leads.std().clamp(0.05)
            ratios = (policy.log_prob(actions) - before).exp()
            gain = torch.minimum(ratios * leads, ratios.clamp(0.8, 1.2) * leads)
            optimiser.zero_grad()
            ((values - returns).square() / 2 - gain - 0.03 * policy.entropy()).mean().backward()
            nn.utils.clip_grad_norm_(agent.parameters(), 0.5)
            optimiser.step()


def _blank() -> State:
    return torch.zeros(1, _EPISODES, _SIZE), torch.zeros(1, _EPISODES, _SIZE)


@torch.no_grad()
def _rollouts(agent: Agent, envs: list[gymnasium.Env]) -> tuple[Tensor, ...]:
    """Play an episode in each, and give observations, actions, rewards and a mask: [L, B, ...]."""
    seen, state = np.stack([env.reset()[0] for env in envs]), _blank()
    running, steps = np.ones(len(envs), bool), []
    while running.any():
        output, state = agent(shown := torch.tensor(seen)[None], state, len(steps))
        actions = torch.multinomial(agent.actor(output[0]).softmax(1), 1)[:, 0]
        rewards, was_running, chosen = (
            np.zeros(len(envs), np.float32),
            running.copy(),
            actions.tolist(),
        )
        for i in np.flatnonzero(running).tolist():
            seen[i], rewards[i], terminated, truncated, _ = envs[i].step(chosen[i])
            running[i] = not (terminated or truncated)
        steps.append((shown[0], actions, torch.tensor(rewards), torch.tensor(was_running)))
    return tuple(map(torch.stack, zip(*steps, strict=True)))

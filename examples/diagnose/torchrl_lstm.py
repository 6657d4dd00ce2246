"""A TorchRL policy with an `LSTMModule`, stepped in batches. This one is untrained.

qpwm diagnose torchrl_lstm.py:agent popgym-RepeatPreviousEasy-v0
"""

import torch
from tensordict import TensorDict
from tensordict.nn import TensorDictModule, TensorDictSequential
from torchrl.modules import LSTMModule

KEYS = "recurrent_state_h", "recurrent_state_c"


class Adapter:
    def __init__(self, policy, lstm):
        self.policy, self.shape = policy, (lstm.lstm.num_layers, lstm.lstm.hidden_size)

    def initial(self):
        return {key: torch.zeros(self.shape) for key in KEYS}

    @torch.no_grad()
    def step_many(self, states, observations, actions, rewards):
        batch = TensorDict(
            {key: torch.stack([s[key] for s in states]) for key in KEYS}, len(states)
        )
        batch["observation"] = torch.as_tensor(observations)
        batch["is_init"] = torch.tensor([[action is None] for action in actions])
        batch = self.policy(batch)
        states = [{key: batch["next", key][i] for key in KEYS} for i in range(len(batch))]
        return states, batch["logits"].argmax(-1)

    def step(self, *turn):
        (state,), (action,) = self.step_many(*([part] for part in turn))
        return state, action


lstm = LSTMModule(input_size=16, hidden_size=32, in_key="features", out_key="memory")
encoder = TensorDictModule(torch.nn.Embedding(4, 16), ["observation"], ["features"])
head = TensorDictModule(torch.nn.Linear(32, 4), ["memory"], ["logits"])
agent = Adapter(TensorDictSequential(encoder, lstm, head), lstm)

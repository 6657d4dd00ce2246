"""sheeprl's DreamerV3. ../agents/dreamer.py trains one, and its `load_player` gives `player`.

qpwm.diagnose(Adapter(player), "popgym-RepeatPreviousEasy-v0")
"""

import torch


class Adapter:
    """The player keeps its state in attributes, so each step puts them in and takes them out."""

    def __init__(self, player):
        self.player = player

    def initial(self):
        self.player.init_states()
        return self.player.recurrent_state, self.player.stochastic_state

    @torch.no_grad()
    def step(self, state, observation, action, reward):
        player = self.player
        player.recurrent_state, player.stochastic_state = state
        player.actions = torch.zeros_like(player.actions)
        if action is not None:
            player.actions[..., action] = 1  # the one that was taken, which a fork may have changed
        (chosen,) = player.get_actions({"suit": torch.eye(4)[None, [observation]]}, greedy=True)
        return (player.recurrent_state, player.stochastic_state), chosen.argmax()

"""Our update as the users of other tools would write it.

Each module has `updater(trainer, experience, supervision)`, which returns `update()`. That takes
the trainer's next draw, makes one Adam step on a copy of its weights, waits for it, and returns the
loss. The objectives are those of GridWorld and MiniWorld: discrete outcomes, and a Gaussian belief.

Where it takes a line or two, a peer saves the work that we save: the bank of distinct frames is
encoded once per update, the replay and the auxiliary histories share one recurrence, and the heads
skip padding. Unlike ours, the recurrence steps through padding, images are decoded to be scored,
and MD's first layer runs on every pair. Ours also encodes only the frames that a batch shows, and
each distinct strip of an image once. So a ratio on images is partly one of methods, not of tools.
"""

import numpy as np

from qpwm.study.agent.objectives.objective import Supervision
from qpwm.study.agent.training.batches import Experience
from qpwm.study.agent.training.trainer import Trainer

LAMBDA = 0.95  # of the returns


def arrays(
    trainer: Trainer, experience: Experience, supervision: Supervision
) -> dict[str, np.ndarray]:
    """Gather all the data that an update reads. The replay's sequences precede the histories."""
    parts = experience.histories, supervision.histories
    lengths = np.concatenate([part.lengths for part in parts])
    actions = np.concatenate([part.actions for part in parts])
    data = {
        "bank": trainer.learner.bank.numpy(),
        "lengths": lengths,
        "starts": lengths.cumsum() - lengths,
        "frames": np.concatenate([part.observations for part in parts]),
        "actions": 1.0 * (actions[:, None] == np.arange(experience.n_actions)),
        "rewards": experience.rewards,
        "continues": 1.0 - experience.terminal,
        "classes": supervision.pairs.classes,
        "distances": supervision.pairs.distances,
        "responses": supervision.profiles.targets(),
        "beliefs": supervision.beliefs,
        "belief_values": supervision.belief_target.values.astype(float),
    }
    return {name: a.astype("f4" if a.dtype.kind == "f" else "i8") for name, a in data.items()}

"""Tell the runs whose added loss was given sampled histories from those of earlier releases.

Those gave it histories with no noise. A model could tell them from the replay, and satisfy the loss
in states that its world model never learned, which were then the ones that it planned from.
"""

from qpwm.storage.files import Provenance
from qpwm.study.agent.models import SAMPLING
from qpwm.study.agent.objectives import is_supervised

SAMPLED = "sampled_histories"  # the key that a run's header has had since
OUTDATED = "an earlier qpwm gave the added loss other states than the world model learned from"


def samples_histories(condition: Provenance) -> bool:
    """Say whether a condition has supervised histories, and a backbone that adds noise to them."""
    return is_supervised(condition["objective"]) and condition["backbone"] in SAMPLING


def is_outdated(condition: Provenance) -> bool:
    """Say whether a condition was trained in the earlier way. It comes with its run's `SAMPLED`."""
    return samples_histories(condition) and not condition.get(SAMPLED)

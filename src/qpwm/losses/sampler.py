"""Batches of histories for a loss on their distances."""

import numpy as np

from qpwm.collecting.histories import Histories
from qpwm.errors import QpwmError, check_whole
from qpwm.tasks.responses.pairs import StratifiedSampler
from qpwm.tasks.responses.profiles import check_square


class PairSampler:
    """Draws histories equally from groups with similar responses, as appendix F does."""

    def __init__(self, histories: Histories, seed: int = 0) -> None:
        if not isinstance(histories, Histories):
            raise QpwmError("PairSampler takes what qpwm.collect or qpwm.load_histories returns.")
        histories.check_usable()
        try:
            self._histories, self._rng = histories, np.random.default_rng(seed)
        except (TypeError, ValueError):
            raise QpwmError(f"seed must be a whole number of at least 0, not {seed!r}.") from None
        self._sampler = StratifiedSampler(histories._arrays["groups"])

    def sample(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Draw `count` histories, and return their rows [count] and test distances [count, count].

        The count may be 2 to 50,000.
        """
        check_whole("count", count, 2)
        check_square(count)
        rows = self._sampler.draw(count, self._rng)
        return rows, self._histories.distances(rows)

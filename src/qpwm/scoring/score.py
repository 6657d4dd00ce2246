"""`qpwm.score`: a latent's memory, geometry and content, beside what no training gives."""

from collections.abc import Iterator
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from qpwm.collecting.histories import Histories
from qpwm.errors import QpwmError, check_whole
from qpwm.metrics.all_pairs import MAX_HISTORIES, Measured, iqd_interval, measure, worst_pairs
from qpwm.metrics.baselines import untrained_latents
from qpwm.metrics.iqd import alignment, chance_iqd
from qpwm.metrics.probe import probe_r2
from qpwm.scoring.latents import latent_rows
from qpwm.scoring.memory import Memory, memory_of
from qpwm.scoring.printing import printed
from qpwm.storage.files import writing

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# By a float's significant bits: how many steps between neighbouring floats are mere rounding.
_ROUNDING = {8: 2, 11: 2, 24: 16, 53: 16}


def score(latents: Any, histories: Histories) -> "Score":
    """Score latents [H, Z], an array or a tensor with one row per history, in their order.

    Give the latent after each history's last observation, without sampling noise. Of over 5,000
    histories the first 5,000 are used.

    A recurrent state may be given as torch returns it: [layers, H, Z], or an LSTM's `(h, c)`, each
    that or [H, Z]. All its parts and layers together are the latent. Outputs [L, H, Z] look the
    same, so over 8 layers are refused, as are about as many as the longest history has steps.

    Raises:
        QpwmError: The shape is wrong, a value is not finite, a table has other rows or columns
            than the latents', or no test tells the histories apart.
    """
    if not isinstance(histories, Histories):
        raise QpwmError(
            f"score takes the latents and then what qpwm.collect or load_histories returns, "
            f"not a {type(histories).__name__}."
        )
    return Score(latent_rows(latents, histories)[:MAX_HISTORIES].copy(), histories)


class Score:
    """What `score` returns. Printing it gives a table and a verdict in words.

    With forks alone there are no test distances, so `iqd`, `chance`, `alignment` and `probe` are
    NaN. The words call a score "most" or "close" from .8, and "little" below .1.

    Attributes:
        iqd: Interventional quotient distortion over all pairs: 0 if latent distances match test
            distances up to `scale`, and 1 for a collapse.
        chance: The IQD of points that are all equally far apart. Noise scores this, or worse.
        alignment: `1 - (iqd / chance)^2`: 1 for a match, and 0 or less for no better than noise.
        warnings: Reasons to distrust these numbers; empty if there is none.
    """

    def __init__(self, latents: np.ndarray, histories: Histories) -> None:
        self.latents, self.histories, self._rows = latents, histories, np.arange(len(latents))
        self.iqd = self.scale = self.chance = self.alignment = np.nan
        if histories.has_beliefs:
            histories.check_usable()
            measured = self._measured()
            self.iqd, self.scale = measured.iqd, measured.scale
            self.chance = chance_iqd(measured.test[np.triu_indices(len(latents), 1)])
            self.alignment = float(alignment(self.iqd, self.chance))
        self.warnings = [*histories.warnings, *self._doubts()]

    @property
    def memory(self) -> float:
        """The share of what remembering is worth that a choice read from the latent earns.

        0 is no more than the last observation and the clock give, and 1 is the ceiling. It is NaN,
        with the reason in print, if nothing shows that remembering is worth anything here.
        """
        return self._memory.share

    @property
    def memory_interval(self) -> tuple[float, float]:
        """The ends of the memory score's 95% interval, from 1,000 redraws of the episodes."""
        return self._memory.interval

    @property
    def at_stake(self) -> float:
        """What remembering is worth, in return per decision; NaN where `memory` is."""
        return self._memory.at_stake

    @cached_property
    def _memory(self) -> Memory:
        return memory_of(self.latents, self.histories)

    @property
    def low(self) -> float:
        """The lower end of IQD's 95% interval, from 1,000 redraws of the histories.

        Pairs share histories, so they cannot be redrawn alone. It leaves out variation by seed.
        """
        return self._interval[0]

    @property
    def high(self) -> float:
        """The upper end of that interval."""
        return self._interval[1]

    @cached_property
    def probe(self) -> float:
        """R^2 of a linear map from the latent to the responses: about 0 for noise.

        It is a ridge regression on standardised axes, scored by leaving out each history in turn,
        at the best of 11 penalties. Errors are pooled over all tests and outcomes.
        """
        if not self.histories.has_beliefs:
            return np.nan
        return probe_r2(self.latents, self.histories.probe_targets(self._rows))

    @cached_property
    def baselines(self) -> dict[str, "Score"]:
        """The scores of "last-observation", "untrained" and, with beliefs, "belief"."""
        histories, rows = self.histories, self._rows
        actions = histories.n_actions, histories.action_vectors
        latents = {
            "last-observation": histories.present(rows)[0],
            "untrained": untrained_latents(*histories.steps(rows), *actions),
            "belief": histories.belief_latents(rows),
        }
        return {
            name: Score(values.astype(float), histories)
            for name, values in latents.items()
            if values is not None
        }

    def worst_pairs(self, n: int = 10) -> list[tuple[int, int]]:
        """List up to n pairs of rows that the tests separate and the latent merges, worst first."""
        check_whole("n", n, 0)
        return worst_pairs(self._measured(), n)

    def plot(self, path: str | PathLike[str] | None = None, worst: int = 10) -> "Figure":
        """Plot latent against test distance, with the worst pairs marked; saved if given a path."""
        from qpwm.scoring.plot import score_figure

        title = (
            f"IQD {self.iqd:.3f} [{self.low:.3f}, {self.high:.3f}]; chance {self.chance:.3f}, "
            f"alignment {self.alignment:z.2f}"
        )
        figure = score_figure(
            self._measured(), self.worst_pairs(worst), title, self.histories.origin
        )
        if path is not None:
            with writing(Path(path)) as scratch:
                figure.savefig(scratch, dpi=150)
        return figure

    def __repr__(self) -> str:
        names = "memory", "iqd", "chance", "alignment"
        figures = ", ".join(f"{name}={getattr(self, name):z.3f}" for name in names)
        return f"Score({figures}, warnings={len(self.warnings)})"

    def __str__(self) -> str:
        return printed(self, self._memory)

    def _measured(self) -> Measured:
        """Compare latent and test distances. It is not kept: its matrices take up to 400 MB."""
        return measure(self.latents, self.histories.distances(self._rows))

    @cached_property
    def _interval(self) -> tuple[float, float]:
        return iqd_interval(self._measured()) if self.histories.has_beliefs else (np.nan, np.nan)

    def _doubts(self) -> Iterator[str]:
        """Give the warnings that come from this latent, and not from the histories alone."""
        if self.histories.has_beliefs and np.isnan(self.alignment):
            yield (
                "All test distances are equal, so noise matches them too, and there is no "
                "alignment to measure. Use more histories, or tests that grade them."
            )
        if _only_rounding(self.latents):
            yield (
                "The latents differ by no more than rounding, which is all that was scored. "
                "The model has probably collapsed."
            )


def _only_rounding(latents: np.ndarray) -> bool:
    """Say whether latents differ by rounding alone, in the coarsest float that holds them."""
    varying = latents[:, np.ptp(latents, axis=0) > 0]
    if not varying.size:
        return False
    mantissas = np.frexp(varying)[0]
    bits = next(bits for bits in _ROUNDING if not (mantissas * 2.0**bits % 1).any())
    step = np.abs(varying).max() * 2.0 ** (1 - bits)
    return bool(np.ptp(varying, axis=0).max() <= _ROUNDING[bits] * step)

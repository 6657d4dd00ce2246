"""`qpwm.score`: a latent's geometry and content, each beside what no training would give."""

from collections.abc import Iterator
from functools import cached_property
from os import PathLike
from pathlib import Path
from textwrap import fill
from typing import TYPE_CHECKING, Any

import numpy as np

from qpwm.collecting.histories import Histories
from qpwm.errors import QpwmError, check_whole
from qpwm.metrics.all_pairs import MAX_HISTORIES, Measured, iqd_interval, measure, worst_pairs
from qpwm.metrics.baselines import untrained_latents
from qpwm.metrics.iqd import alignment, chance_iqd
from qpwm.metrics.probe import probe_r2
from qpwm.scoring.latents import latent_rows
from qpwm.storage.files import writing

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_SOME, _MOST = 0.1, 0.8  # of an alignment or a probe, for the words that `Score` prints
_CLEARLY = 0.05  # by which a probe must pass a baseline's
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

    The words call an alignment or a probe "most" or "close" from .8, and "little" below .1.

    Attributes:
        iqd: Interventional quotient distortion over all pairs: 0 if latent distances match test
            distances up to `scale`, and 1 for a collapse.
        chance: The IQD of points that are all equally far apart. Noise scores this, or worse.
        alignment: `1 - (iqd / chance)^2`: 1 for a match, and 0 or less for no better than noise.
        warnings: Reasons to distrust these numbers; empty if there is none.
    """

    def __init__(self, latents: np.ndarray, histories: Histories) -> None:
        histories.check_usable()
        self._latents, self._histories, self._rows = latents, histories, np.arange(len(latents))
        measured = self._measured()
        self.iqd, self.scale = measured.iqd, measured.scale
        self.chance = chance_iqd(measured.test[np.triu_indices(len(latents), 1)])
        self.alignment = float(alignment(self.iqd, self.chance))
        self.warnings = [*histories.warnings, *self._own_warnings()]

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
        return probe_r2(self._latents, self._histories.probe_targets(self._rows))

    @cached_property
    def baselines(self) -> dict[str, "Score"]:
        """The scores of "last-observation", "untrained" and "belief" on the same histories."""
        export, rows = self._histories, self._rows
        frames, seen, actions = export.steps(rows)
        last = seen[rows, (seen >= 0).sum(1) - 1]
        latents = {
            "last-observation": frames[last].reshape(len(rows), -1),
            "untrained": untrained_latents(
                frames, seen, actions, export.n_actions, export.action_vectors
            ),
            "belief": export.belief_latents(rows),
        }
        return {
            name: Score(own.astype(float), export)
            for name, own in latents.items()
            if own is not None
        }

    def worst_pairs(self, n: int = 10) -> list[tuple[int, int]]:
        """Up to n pairs of rows that the tests separate and the latent merges, worst first."""
        check_whole("n", n, 0)
        return worst_pairs(self._measured(), n)

    def plot(self, path: str | PathLike[str] | None = None, worst: int = 10) -> "Figure":
        """Latent against test distance, with the worst pairs marked; saved if given a path."""
        from qpwm.scoring.plot import score_figure

        title = f"{self._headline()}; chance {self.chance:.3f}, alignment {self.alignment:z.2f}"
        figure = score_figure(
            self._measured(), self.worst_pairs(worst), title, self._histories.origin
        )
        if path is not None:
            with writing(Path(path)) as scratch:
                figure.savefig(scratch, dpi=150)
        return figure

    def __repr__(self) -> str:
        names = "iqd", "chance", "alignment"
        figures = ", ".join(f"{name}={getattr(self, name):z.3f}" for name in names)
        return f"Score({figures}, warnings={len(self.warnings)})"

    def __str__(self) -> str:
        count, size = self._latents.shape
        r = self._histories.reliability
        repeats = "" if r is None else f" A second estimate of the test distances has r = {r:.2f}."
        lines = [
            f"{self._headline()}, at scale {self.scale:.3g}",
            f"All pairs of {count:,} histories; {self._histories.origin}; latent size {size}.",
            f"The 95% interval resamples histories.{repeats}",
            "",
            f"{'':16}{'IQD':>7}{'alignment':>11}{'probe':>7}",
        ]
        for name, own in {"this latent": self, **self.baselines}.items():
            lines.append(f"{name:16}{own.iqd:7.3f}{own.alignment:z11.2f}{own.probe:z7.2f}")
        lines += [f"{'chance':16}{self.chance:7.3f}{0:11.2f}{0:7.2f}", ""]
        sentences = [f"Geometry: {self._geometry()}", f"Content: {self._content()}"]
        if self._histories.version == 1:
            sentences.append(
                "This export is of version 1. It records no check of its tests, and no responses: "
                "the probe predicts points that lie as far apart as they do."
            )
        sentences += [f"Warning: {warning}" for warning in self.warnings]
        return "\n".join(lines + [fill(one, 100, subsequent_indent="  ") for one in sentences])

    def _measured(self) -> Measured:
        """Not kept, since its matrices take up to 400 MB."""
        return measure(self._latents, self._histories.distances(self._rows))

    @cached_property
    def _interval(self) -> tuple[float, float]:
        return iqd_interval(self._measured())

    def _headline(self) -> str:
        return f"IQD {self.iqd:.3f} [{self.low:.3f}, {self.high:.3f}]"

    def _geometry(self) -> str:
        if not self.scale:
            return "the latent has collapsed: histories that the tests separate share one point."
        if np.isnan(self.alignment):
            return "these histories cannot show it."
        if self.alignment >= _MOST:
            return "the latent's distances match the tests' closely."
        if self.alignment < _SOME:
            return "the latent's distances match the tests' little or no better than noise does."
        if self.high >= self.chance:
            return "the interval reaches the chance level, so noise could have scored this."
        return "the latent's distances match the tests' in part."

    def _content(self) -> str:
        if self.probe < _SOME:
            return "a linear map reads little or nothing of the responses from the latent."
        share = "most" if self.probe >= _MOST else "part"
        words = f"a linear map reads {share} of the responses from the latent"
        for name, rival in {
            "last-observation": "the last observation alone",
            "untrained": "an untrained network",
        }.items():
            if self.probe < self.baselines[name].probe + _CLEARLY:
                return f"{words}, but about as much or more from {rival}."
        if self.alignment < _SOME:
            return f"{words}. So the model knows this much, though its distances do not show it."
        return f"{words}."

    def _own_warnings(self) -> Iterator[str]:
        if np.isnan(self.alignment):
            yield (
                "All test distances are equal, so noise matches them too, and there is no "
                "alignment to measure. Use more histories, or tests that grade them."
            )
        if _only_rounding(self._latents):
            yield (
                "The latents differ by no more than rounding, which is all that was scored. "
                "The model has probably collapsed."
            )


def _only_rounding(latents: np.ndarray) -> bool:
    """In the coarsest kind of float that holds them exactly."""
    varying = latents[:, np.ptp(latents, axis=0) > 0]
    if not varying.size:
        return False
    mantissas = np.frexp(varying)[0]
    bits = next(bits for bits in _ROUNDING if not (mantissas * 2.0**bits % 1).any())
    step = np.abs(varying).max() * 2.0 ** (1 - bits)
    return bool(np.ptp(varying, axis=0).max() <= _ROUNDING[bits] * step)

"""The memory score: the share of what remembering is worth that a choice from the latent earns."""

from functools import cached_property
from typing import NamedTuple
from weakref import WeakKeyDictionary, proxy

import numpy as np

from qpwm.collecting.histories import Histories
from qpwm.scoring.blurring import blurred
from qpwm.scoring.evidence import Evidence
from qpwm.scoring.readout import Decisions, Reader, principal_axes
from qpwm.scoring.summaries import summaries

MOST_DECISIONS = 3000
_FEWEST = 10  # episodes with a decision
_NOTICEABLE = 0.02  # of what a middling action loses: a smaller gain shows nothing
_NEGLIGIBLE = 0.1  # of what the best choice gains over a random one

EXACT = "the exact belief's best choice"
HINDSIGHT = "the best choice in hindsight, which may know what no memory could"
WHOLE_HISTORY = "the whole history, which earned more than hindsight from noisy forks"
LATENT = "uncertain, since only this latent clearly earned anything; the interval allows for that"


class Memory(NamedTuple):
    share: float  # NaN if nothing shows that remembering is worth anything
    interval: tuple[float, float]
    at_stake: float
    ceiling: str = ""  # what a score of 1 stands for
    why_none: str = ""


class Stakes:
    """What is at stake in a set of histories. It depends on no latent, so their scores share it."""

    def __init__(self, histories: Histories, count: int) -> None:
        self.exact, self._histories = histories.exact, histories
        tails, twinned, self._episodes = (part[:count] for part in histories.forks())
        returns = _below_best(tails.mean(1))
        self._rows = np.flatnonzero(np.fmin.reduce(returns, axis=1) < 0)[:MOST_DECISIONS]
        self._returns, self._twinned = returns[self._rows], twinned[self._rows]
        # What all actions earn alike on a tail is its luck, and says nothing of a choice.
        tails = tails[self._rows] - np.nanmean(tails[self._rows], 2, keepdims=True)
        self._tails = tails + np.nanmean(self._returns, 1)[:, None, None]
        self.evidence = Evidence(self._episodes[self._rows], _NOTICEABLE * self._usual_loss())
        self.n_decisions, self.n_episodes = len(self._rows), self.evidence.n_episodes

    @property
    def too_few(self) -> bool:
        """Whether so few episodes have a decision that nothing can be read from them."""
        return self.n_episodes < _FEWEST

    @property
    def present_suffices(self) -> bool:
        """Whether the floor earns about as much as hindsight does, with all its luck."""
        return bool(-self.reader.floor.mean() <= _NEGLIGIBLE * -np.nanmean(self._returns))

    def memory(self, latents: np.ndarray) -> Memory:
        """Score latents [H, Z] of all the histories."""
        if self.too_few:
            return _none(self._why_few())
        gains = self._latent_gains(latents)
        if self.memory_pays or self._gains_from_the_past(latents, gains):
            return self._share(gains)
        return _none(self._why_none(gains))

    def gain(self, latents: np.ndarray) -> float:
        """Give what a choice read from latents [H, Z] gains over the floor at a decision."""
        return float(self._latent_gains(latents).mean())

    @property
    def whole_history(self) -> tuple[str, float]:
        """The summary of the whole history from which the read-out earns most, and its gain."""
        name, gains = self.best_summary
        return name, float(gains.mean())

    @cached_property
    def hindsight(self) -> np.ndarray:
        """What the best choice in hindsight, or by the exact belief, gains at each decision [D].

        With two tails, it is chosen on one and paid on the other, so a tail's luck earns nothing.
        """
        if self._tails.shape[1] == 1:
            return -self.reader.floor
        first, second = self._tails.swapaxes(0, 1)
        paid = self.reader.foreseen(first, second) + self.reader.foreseen(second, first)
        return paid / 2 - self.reader.floor

    @cached_property
    def reader(self) -> Reader:
        last, clock = self._histories.present(self._rows)
        return Reader(Decisions(self._returns, self._episodes[self._rows], last, clock))

    @cached_property
    def best_summary(self) -> tuple[str, np.ndarray]:
        centred = np.nan_to_num(self._returns - np.nanmean(self._returns, 1, keepdims=True))
        found = summaries(self._histories, self._rows, centred)
        axes = {name: principal_axes(values - values.mean(0)) for name, values in found.items()}
        shortlist = self.reader.shortlist({name: z for name, z in axes.items() if z.size})
        gains = [(name, self.gains(axes[name])) for name in sorted(shortlist)]
        return max(gains, key=lambda pair: pair[1].mean(), default=("nothing", 0 * self.hindsight))

    def _latent_gains(self, latents: np.ndarray) -> np.ndarray:
        """Give what latents [H, Z] gain at each decision [D], once a faint trace is hidden."""
        last, clock = self._histories.present(np.arange(len(latents)))
        return self.gains(blurred(latents, last, clock, self._episodes)[self._rows])

    def gains(self, features: np.ndarray) -> np.ndarray:
        """Give what a read-out of features earns over the floor at each decision [D]."""
        return self.reader.earned(features) - self.reader.floor

    @cached_property
    def memory_pays(self) -> bool:
        """Whether the histories themselves show that remembering beats the floor."""
        if self.exact:
            return self.evidence.evident(self.hindsight)
        # Hindsight may know luck, but not that of a twin, which shares only the history.
        return self.evidence.evident(self.best_summary[1]) or self.evidence.evident(
            self.hindsight * self._twinned
        )

    def _gains_from_the_past(self, latents: np.ndarray, gains: np.ndarray) -> bool:
        """Say whether a latent's gains go when it is swapped among histories that end alike.

        If they stay, it may only read the present better than the floor does.
        """
        if self.exact or not self.evidence.evident(gains):
            return False
        last, clock = self._histories.present(self._rows)
        cells: dict[tuple[bytes, int], list[int]] = {}
        for row, frame, time in zip(self._rows, last, clock, strict=True):
            cells.setdefault((frame.tobytes(), time), []).append(row)
        swapped = latents.copy()
        for rows in cells.values():
            swapped[rows] = latents[np.roll(rows, 1)]
        lost = gains - self._latent_gains(swapped)
        return self.evidence.evident(lost) and lost.mean() > gains.mean() / 2

    def _share(self, gains: np.ndarray) -> Memory:
        """Set gains [D] against the ceiling."""
        if self.exact:
            ceilings = {EXACT: self.hindsight}
        else:
            ceilings = {HINDSIGHT: self.hindsight, WHOLE_HISTORY: self.best_summary[1]}
        name, ceiling = max(ceilings.items(), key=lambda pair: pair[1].mean())
        at_stake = max(float(ceiling.mean()), float(gains.mean()))
        if not self.evidence.evident(ceiling):  # then only a bound from above is known
            name, ceiling = LATENT, -self.reader.floor
        share, low, high = self.evidence.share(gains, ceiling, at_stake)
        return Memory(share, (low, high), at_stake, name)

    def _usual_loss(self) -> float:
        """Give what a middling action loses against the best, at the less weighty decisions."""
        losses = -np.nanmedian(self._returns, 1)
        return float(np.quantile(losses[losses > 0], 0.1)) if losses.any() else 0.0

    def _why_few(self) -> str:
        """Say why there is no score, when hardly any history is a decision."""
        if self.exact and np.isnan(self._histories.forks().returns).all():
            return "These episodes need no memory: each last observation shows a best action."
        return (
            f"The action changed the return in {self.n_episodes} of these episodes, which is too "
            "few. Give a policy that reaches the task's choices, or raise `count` or `steps`. Logs "
            "are forked only at their ends, unless you give a count to cut from them."
        )

    def _why_none(self, gains: np.ndarray) -> str:
        """Say why there is no score, when nothing shows that remembering pays."""
        most = -self.reader.floor.mean()  # what hindsight gains with all its luck
        if self.present_suffices:
            best = "the exact belief" if self.exact else "hindsight"
            return (
                "These episodes need no memory: the last observation and the clock earn about as "
                f"much as {best} does."
            )
        if self.evidence.evident(gains):
            return (
                f"This latent earns {gains.mean():.2g} more at a decision than our read-out of the "
                "last observation and the clock. But nothing shows that this comes from the past, "
                "and not from a better reading of the present."
            )
        return (
            f"Nothing shows that these episodes need memory. At {self.n_decisions:,} decisions, "
            "neither this latent nor a summary of the history earns clearly more than the last "
            f"observation and the clock. Hindsight earns {most:.2g} more at each, which may be all "
            "luck. If you know that memory pays here, give a policy, or raise `steps` and `count`."
        )


def _below_best(returns: np.ndarray) -> np.ndarray:
    """Subtract each row's best from returns [H, A]."""
    return returns - np.fmax.reduce(returns, axis=1, keepdims=True)


_STAKES: WeakKeyDictionary[Histories, Stakes] = WeakKeyDictionary()


def stakes_of(histories: Histories, count: int) -> Stakes:
    """Give what is at stake in the first `count` of these histories, worked out once."""
    if histories not in _STAKES:
        _STAKES[histories] = Stakes(proxy(histories), count)
    return _STAKES[histories]


def memory_of(latents: np.ndarray, histories: Histories) -> Memory:
    """Score the memory in latents [H, Z] of the first H histories."""
    if not histories.has_forks:
        return _none(
            "These histories have no forks. An earlier qpwm kept none; and a task that is not "
            "finite has none from the workflow, with ordinary tests, or from logs without seeds. "
            "qpwm.collect(task, beliefs=False) gives them."
        )
    return stakes_of(histories, len(latents)).memory(latents)


def _none(why: str) -> Memory:
    return Memory(np.nan, (np.nan, np.nan), np.nan, why_none=why)

"""What `diagnose` returns, and its print."""

from dataclasses import dataclass
from html import escape
from importlib.util import find_spec
from io import StringIO
from os import PathLike
from pathlib import Path
from textwrap import fill
from typing import TYPE_CHECKING, Any, NamedTuple

from qpwm.diagnosing.tracing import Axis
from qpwm.diagnosing.verdict import Verdict
from qpwm.errors import QpwmError
from qpwm.scoring.evidence import Estimate
from qpwm.storage.files import writing

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Curves(NamedTuple):
    """The share of what remembering is worth that is read at each place of a trace."""

    axis: Axis  # what a place counts
    state: dict[int, Estimate]
    observation: dict[int, Estimate]


@dataclass(frozen=True, repr=False)
class Report:
    """What `diagnose` returns. Printing it gives the verdict, its figures, and what to try next.

    An *estimate* is `(value, low, high)`, with a 95% interval over episodes. The first four are
    None unless the episodes show that remembering pays. If only swaps show it, `at_stake` and
    `used` come from those, and there is no plot.

    Attributes:
        verdict: "sound", "not-needed", "not-reached", "not-stored", "lost", "unused" or "unclear".
        lost_after: With "lost", the steps from the cue until half of that loss; otherwise None.
            It is also None if no one observation is the cue.
        at_stake: An estimate of what remembering is worth, in return per choice.
        taken_in: Of the share of that worth which the state gives, at the step where it holds most.
        stored: Of the share which the state gives at the choice.
        used: Of the share which the agent's own actions earn.
        swap_cost: Of the return that is lost if the state is swapped at a choice.
        wipe_costs: The same for wiping it, by the steps before the choice.
        resets: The steps of an episode at which the agent drops its state.
        notes: Sentences on a state that leaks, never changes or is dropped.
    """

    verdict: Verdict
    sentence: str
    advice: str
    notes: list[str]
    task: str
    episodes: int
    choices: int
    simulator_steps: int
    mean_return: Estimate
    swap_cost: Estimate
    wipe_costs: dict[int, Estimate]
    resets: list[int]
    lost_after: int | None
    delay: int | None  # the usual steps from the cue to the choice
    at_stake: Estimate | None
    taken_in: Estimate | None
    stored: Estimate | None
    used: Estimate | None
    curves: list[Curves]

    def plot(self, path: str | PathLike[str] | None = None) -> "Figure":
        """Plot memory against the steps before the choice; saved if given a path."""
        if not self.curves:
            raise QpwmError("There is no memory to plot: no choice shows that remembering pays.")
        from qpwm.diagnosing.plot import trace_figure

        figure = trace_figure(self)
        if path is not None:
            with writing(Path(path)) as scratch:
                figure.savefig(scratch, dpi=150)
        return figure

    def as_dict(self) -> dict[str, Any]:
        """Give all of the report as dicts, lists, numbers and texts, which JSON can hold."""
        return _plain(vars(self))

    def __repr__(self) -> str:
        return f"Report(verdict={self.verdict!r}, lost_after={self.lost_after})"

    def __str__(self) -> str:
        made_by = (
            f"{self.task}: {self.episodes:,} episodes, {self.choices:,} choices, "
            f"{self.simulator_steps:,} steps. Return {_shown(self.mean_return, '.3g')}."
        )
        opening = [f"{self.verdict}: {self.sentence}", *self.notes]
        closing = [f"Next: {self.advice}"] if self.advice else []
        rows = [
            f"{question:<11}{figure:<24} {meaning}" for question, figure, meaning in self._rows()
        ]
        parts = _wrapped(opening), rows, _wrapped([*closing, made_by])
        return "\n\n".join("\n".join(lines) for lines in parts)

    def _rows(self) -> list[tuple[str, str, str]]:
        """Give the answers to the four questions, as a label, a figure and its meaning."""
        rows = [("Needed?", "not shown", "that remembering pays at these choices")]
        if self.at_stake and self.taken_in and self.stored and self.used:
            below = "; less than with no memory" if self.used.high < 0 else ""
            cue = "" if self.delay is None else f"; the cue is {_earlier(self.delay)} it"
            rows = [
                ("Needed?", _shown(self.at_stake, ".2g"), f"return at a choice{cue}"),
                ("Stored?", _shown(self.taken_in), "of that is in the state at its best step"),
                ("", _shown(self.stored), "is in the state at the choice"),
                ("Used?", _shown(self.used), f"is earned by the agent's actions{below}"),
            ]
        elif self.at_stake and self.used:
            rows = [
                ("Needed?", _shown(self.at_stake, ".2g"), "return hangs on which state it has"),
                ("Stored?", "not traced", "since single actions do not show the stake"),
                ("Used?", _shown(self.used), "of that is earned with its own state"),
            ]
        swapped = "return is lost by a state from an episode that looks alike"
        rows.append(("Causal?", _shown(self.swap_cost, ".2g"), swapped))
        for lead, cost in self.wipe_costs.items():
            rows.append(("", _shown(cost, ".2g"), f"by wiping it {_earlier(lead)} the choice"))
        return rows

    def _repr_html_(self) -> str:
        """Show the print and the plot in a notebook."""
        drawing = StringIO()
        if self.curves and find_spec("matplotlib"):
            self.plot().savefig(drawing, format="svg")
        _, opening, rest = drawing.getvalue().partition("<svg")
        return f"<pre>{escape(str(self))}</pre>{opening}{rest}"


def _shown(estimate: Estimate, form: str = ".2f") -> str:
    return "{} [{}, {}]".format(*(f"{figure:z{form}}" for figure in estimate))


def _earlier(steps: int) -> str:
    return f"{steps} step{'s' if steps > 1 else ''} before" if steps else "at"


def _wrapped(sentences: list[str]) -> list[str]:
    return [fill(sentence, 100, subsequent_indent="  ") for sentence in sentences]


def _plain(value: Any) -> Any:
    """Turn the named tuples in nested dicts and lists into dicts."""
    if isinstance(value, Estimate | Curves):
        value = value._asdict()
    if isinstance(value, dict):
        return {name: _plain(part) for name, part in value.items()}
    return list(map(_plain, value)) if isinstance(value, list) else value

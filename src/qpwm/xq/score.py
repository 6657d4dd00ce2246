"""Equations 6 and 7, and the report that says where each point was lost."""

from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass
from math import fsum, inf, log, prod
from numbers import Real
from statistics import fmean
from typing import Any, NamedTuple

from qpwm.errors import QpwmError

COMPONENTS = {
    "S": "stiffness",
    "CC": "counterfactual consistency",
    "HtV": "hardness-to-vary",
    "R": "residual-noise control",
}
NOT_MEASURED = "not measured"


class Quality(NamedTuple):
    xq: float | None  # in nats, at most 0
    attainment: float | None  # exp(xq)


def combine(S: float | None, CC: float | None, HtV: float | None, R: float | None) -> Quality:
    """`xq` and `attainment` from four scores in [0, 1]. If one is None, so are both."""
    scores: list[float] = []
    for name, score in zip(COMPONENTS, (S, CC, HtV, R), strict=True):
        if score is not None:
            if not isinstance(score, Real) or not 0 <= float(score) <= 1:
                raise QpwmError(f"{name} must be a number from 0 to 1, or None; not {score!r}.")
            scores.append(float(score))
    if len(scores) < len(COMPONENTS):
        return Quality(None, None)
    return Quality(fsum(map(log, scores)) if all(scores) else -inf, prod(scores))


@dataclass(frozen=True)
class Finding:
    component: str
    subject: str  # an input, an intervention, a headline number, ...
    score: float | None  # None if it could not be measured
    detail: str


def mean_score(findings: Iterable[Finding]) -> float | None:
    scores = [one.score for one in findings if one.score is not None]
    return fmean(scores) if scores else None


@dataclass(frozen=True)
class Report:
    S: float | None
    CC: float | None
    HtV: float | None
    R: float | None
    findings: tuple[Finding, ...]
    judged: tuple[str, ...] = ()  # the components that rest on a language model's judgement

    @property
    def xq(self) -> float | None:
        return combine(self.S, self.CC, self.HtV, self.R).xq

    @property
    def attainment(self) -> float | None:
        return combine(self.S, self.CC, self.HtV, self.R).attainment

    def as_dict(self) -> dict[str, Any]:
        """Strict JSON, which has no infinity: that is the text "-inf"."""
        xq = "-inf" if self.xq == -inf else self.xq
        return asdict(self) | {"XQ": xq, "A": self.attainment}

    def __str__(self) -> str:
        return "\n".join(self._lines())

    def _lines(self) -> Iterator[str]:
        for name, meaning in COMPONENTS.items():
            yield f"{name:4}{meaning:28}{_shown(getattr(self, name), name in self.judged)}"
            for one in (one for one in self.findings if one.component == name):
                score = "-" if one.score is None else f"{one.score:.2f}"
                yield f"{score:>10}  {_printable(f'{one.subject}: {one.detail}')}"
        yield f"{'XQ':4}{'in nats':28}{_shown(self.xq, bool(self.judged))}"
        yield f"{'A':4}{'attainment':28}{_shown(self.attainment, bool(self.judged))}"


def _shown(value: float | None, judged: bool) -> str:
    return NOT_MEASURED if value is None else f"{value:.3f}" + " (model-judged)" * judged


def _printable(text: str) -> str:
    """A line break or an escape code in a user's text must not pass for a line of the report."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)

"""What a run's tables say of a claim: its figure, its null, and whether it can be tested at all."""

from collections import ChainMap
from collections.abc import Iterable, Iterator
from math import nan

import numpy as np
import pandas as pd

from qpwm.metrics.bootstrap import Interval
from qpwm.metrics.few_seeds import widened
from qpwm.study.claims.claims import Claim, Key
from qpwm.study.claims.verdicts import at_an_extreme
from qpwm.study.config.suite import SUITE, WITH_ORACLE
from qpwm.study.reports.table import COLUMNS, exactly

LEVELS = {"contrast_points": ("success", 100), "iqd_difference": ("iqd", 1)}  # and their unit
ALIGNED, RESIDUAL = 0.1, 0.01  # over the plain model's alignment; and of the range of Q*
BROKEN = 0.5  # the share of time-outs above which a method is broken, and not beaten


class Evidence:
    """One table, and others `beside` it that say how to read it."""

    def __init__(
        self, rows: pd.DataFrame, beside: Iterable[pd.DataFrame] = (), tuning: bool = False
    ) -> None:
        self.own = _figures(rows)
        self._all = ChainMap(self.own, *map(_figures, beside))
        self._seeds = len(str(next(iter(rows.get("seeds", [])), "")).split())
        self._tuning = "validation" * tuning  # the split of all that a sweep measures

    def figure(self, key: Key) -> Interval:
        return self.own.get(key, exactly(nan))

    def wide(self, key: Key) -> Interval:
        return widened(self.figure(key), self._seeds)

    def sides(self, key: Key) -> list[float]:
        """The two levels of which the key names a difference, or none."""
        level = key._replace(quantity=LEVELS.get(key.quantity, (key.quantity,))[0])
        if "-minus-" in key.condition:
            sides = [level._replace(condition=name) for name in key.condition.split("-minus-")]
        elif "-minus-" in key.split:
            sides = [level._replace(split=name) for name in key.split.split("-minus-")]
        else:
            return []
        return [float(np.mean(self._by_task(side))) for side in sides]

    def trivial(self, key: Key) -> float:
        """What a predictor that has learned nothing scores on this level, if that is known."""
        guess = self._value(Key("success", key.domain, "memoryless", "id"))
        return {
            "decode_rmse": self._value(key._replace(condition="constant")),
            "goal_probe_accuracy": guess,
            "terminal_choice_error": 1 - guess,
            **dict.fromkeys(["decode_rho", "particle_vs_exact_r", "split_half_r"], 0.0),
            **dict.fromkeys(
                ["iqd", "smacof_stress"], self._value(key._replace(quantity="iqd_chance"))
            ),
        }.get(key.quantity, nan)

    def obstacles(self, claim: Claim, key: Key) -> Iterator[str]:
        """Why the claim is not testable here."""
        if reason := at_an_extreme(self.sides(key)):
            yield reason
        if claim.aligned and np.isnan(gain := self.alignment_gained(key, *claim.aligned)):
            yield f"no table has the alignment of {claim.aligned[0]}; try qpwm report"
        elif claim.aligned and gain < ALIGNED:
            yield "{} is not clearly better aligned than {}".format(*claim.aligned)
        for name in key.condition.split("-minus-") if key.quantity == "contrast_points" else ():
            timeouts = self._by_task(Key("timeout", key.domain, name, self._tuning or "id"))
            if any(share > BROKEN for share in timeouts):
                yield f"{name} mostly times out"
        for domain in (d for d in WITH_ORACLE if claim.oracle and key.domain in (d, "suite")):
            residual, whole = (
                self._value(Key(f"oracle_{name}", domain, "uniform"))
                for name in ("residual", "range")
            )
            if not residual <= RESIDUAL * whole:
                fault = "was not checked" if np.isnan(residual) else "did not converge"
                yield f"the oracle of {domain} {fault}"

    def alignment_gained(self, key: Key, treated: str, plain: str) -> float:
        """At the least, as a mean over tasks."""
        gains = []
        for domain in _domains(key):
            own = Key("alignment", domain, treated, self._tuning)
            figure = widened(self._all.get(own, exactly(nan)), self._seeds)
            least = np.fmin(figure.low, figure.estimate)  # one seed has no interval
            gains.append(least - np.fmax(0, self._value(own._replace(condition=plain))))
        return float(np.mean(gains))

    def _by_task(self, key: Key) -> list[float]:
        return [self._value(key._replace(domain=domain)) for domain in _domains(key)]

    def _value(self, key: Key) -> float:
        return self._all[key].estimate if key in self._all else nan


def _domains(key: Key) -> Iterable[str]:
    return SUITE if key.domain == "suite" else [key.domain]


def _figures(rows: pd.DataFrame) -> dict[Key, Interval]:
    return {Key(*one[:4]): Interval(*one[4:]) for one in rows[COLUMNS].itertuples(index=False)}

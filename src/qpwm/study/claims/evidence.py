"""What a run's tables say of a claim: its figure, its null, and whether it can be tested at all."""

from collections import ChainMap
from collections.abc import Iterable, Iterator
from math import nan

import numpy as np
import pandas as pd

from qpwm.metrics.bootstrap import Interval
from qpwm.metrics.calibration import MAX_RESIDUAL
from qpwm.metrics.few_seeds import widened
from qpwm.study.claims.claims import Claim, Key
from qpwm.study.claims.verdicts import at_an_extreme
from qpwm.study.config.suite import SUITE, WITH_ORACLE
from qpwm.study.reports.table import COLUMNS, exactly

# For each kind of difference: the quantity that it subtracts, and what it multiplies that by.
LEVELS = {"contrast_points": ("success", 100), "iqd_difference": ("iqd", 1)}
MIN_ALIGNMENT_GAIN = 0.1  # over the plain model's alignment
MAX_TIMEOUTS = 0.5  # the share of episodes above which a method is broken, and not beaten


class Evidence:
    """The figures of one table, by key, and the checks on whether they can bear on a claim.

    The checks also look in the `context` tables, for alignments, time-outs and oracles. With
    `tuning`, the table is the KL sweep's, whose every figure is on the split `validation`.
    """

    def __init__(
        self, rows: pd.DataFrame, context: Iterable[pd.DataFrame] = (), tuning: bool = False
    ) -> None:
        self.figures = figures_by_key(rows)
        self.sizes = {name: next(iter(rows.get(name, [])), "") for name in ("seeds", "updates")}
        self._with_context = ChainMap(self.figures, *map(figures_by_key, context))
        self._n_seeds = len(str(self.sizes["seeds"]).split())
        self._tuning_split = "validation" if tuning else ""

    def figure(self, key: Key) -> Interval:
        """Give the table's figure under a key, or NaN if it has none."""
        return self.figures.get(key, exactly(nan))

    def widened_figure(self, key: Key) -> Interval:
        """Give the figure under `key`, with its interval widened for the number of seeds."""
        return widened(self.figure(key), self._n_seeds)

    def sides(self, claim: Claim, key: Key) -> list[float]:
        """Give the two levels that a claim subtracts, as means over tasks; or none, if it does not.

        `key` is where this table holds the claim's figure.
        """
        quantity, _ = LEVELS.get(key.quantity, (key.quantity, 1))
        sides = [key._replace(quantity=quantity, condition=name) for name in claim.conditions]
        sides += [key._replace(quantity=quantity, split=name) for name in claim.splits]
        return [float(np.mean(self._by_task(side))) for side in sides]

    def trivial_score(self, key: Key) -> float:
        """Give what a predictor that has learned nothing scores on a level, or NaN if unknown."""
        guess = self._estimate(Key("success", key.domain, "memoryless", "id"))
        chance_iqd = self._estimate(key._replace(quantity="iqd_chance"))
        return {
            "decode_rmse": self._estimate(key._replace(condition="constant")),
            "goal_probe_accuracy": guess,
            "terminal_choice_error": 1 - guess,
            "decode_rho": 0.0,
            "particle_vs_exact_r": 0.0,
            "split_half_r": 0.0,
            "iqd": chance_iqd,
            "smacof_stress": chance_iqd,
        }.get(key.quantity, nan)

    def obstacles(self, claim: Claim, key: Key) -> Iterator[str]:
        """Yield each reason why the figure under `key` cannot test the claim."""
        if reason := at_an_extreme(self.sides(claim, key)):
            yield reason
        if claim.aligned:
            treated, plain = claim.aligned
            gain = self.alignment_gained(key, treated, plain)
            if np.isnan(gain):
                yield f"no table has the alignment of {treated}; try qpwm report"
            elif gain < MIN_ALIGNMENT_GAIN:
                yield f"{treated} is not clearly better aligned than {plain}"
        if key.quantity == "contrast_points":
            for name in claim.conditions:
                timeouts = Key("timeout", key.domain, name, self._tuning_split or "id")
                if any(share > MAX_TIMEOUTS for share in self._by_task(timeouts)):
                    yield f"{name} mostly times out"
        if claim.oracle:
            yield from self._oracle_faults(key)
        if key.domain == "suite":  # a mean can hide that each task is on the floor or the ceiling
            by_task = (self.obstacles(claim, key._replace(domain=domain)) for domain in SUITE)
            if all(map(any, by_task)):
                yield "none of its tasks can test it"

    def alignment_gained(self, key: Key, treated: str, plain: str) -> float:
        """Give the least by which one condition is more aligned than another, and than 0.

        It takes the low end of the treated one's interval, and averages over the key's tasks.
        """
        gains = []
        for domain in _tasks_of(key):
            alignment = Key("alignment", domain, treated, self._tuning_split)
            figure = widened(self._with_context.get(alignment, exactly(nan)), self._n_seeds)
            least = np.fmin(figure.low, figure.estimate)  # one seed has no interval
            gains.append(least - np.fmax(0, self._estimate(alignment._replace(condition=plain))))
        return float(np.mean(gains))

    def _oracle_faults(self, key: Key) -> Iterator[str]:
        """Yield a complaint for each of the key's tasks whose oracle is not known to converge."""
        for domain in (domain for domain in _tasks_of(key) if domain in WITH_ORACLE):
            residual = self._estimate(Key("oracle_residual", domain, "uniform"))
            value_range = self._estimate(Key("oracle_range", domain, "uniform"))
            if not residual <= MAX_RESIDUAL * value_range:
                fault = "was not checked" if np.isnan(residual) else "did not converge"
                yield f"the oracle of {domain} {fault}"

    def _by_task(self, key: Key) -> list[float]:
        """Give the estimate in each task that the key stands for."""
        return [self._estimate(key._replace(domain=domain)) for domain in _tasks_of(key)]

    def _estimate(self, key: Key) -> float:
        """Look an estimate up in the table and then in its context, or give NaN."""
        return self._with_context.get(key, exactly(nan)).estimate


def figures_by_key(rows: pd.DataFrame) -> dict[Key, Interval]:
    """Index a table's figures by their quantity, domain, condition and split."""
    return {
        Key(*key): Interval(value, low, high)
        for *key, value, low, high in rows[COLUMNS].itertuples(index=False)
    }


def _tasks_of(key: Key) -> Iterable[str]:
    """List the tasks that a key's domain stands for: the paper's six, or itself."""
    return SUITE if key.domain == "suite" else [key.domain]

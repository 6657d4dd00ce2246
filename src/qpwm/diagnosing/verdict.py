"""The rule that turns an agent's measurements into a verdict, and the verdicts' words."""

from collections.abc import Callable
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from qpwm.diagnosing.absence import Absence
from qpwm.diagnosing.interventions import Costs
from qpwm.diagnosing.tracing import Readings, Trace
from qpwm.scoring.evidence import Estimate

Verdict = Literal["sound", "not-needed", "not-reached", "not-stored", "lost", "unused", "unclear"]
_MOST = 0.8  # of what remembering is worth, which a sound agent earns
_SLIGHT = 0.02  # of what a swap costs


class Finding(NamedTuple):
    verdict: Verdict
    sentence: str
    advice: str = ""


class Figures(NamedTuple):
    """What remembering is worth, and the shares of it that get how far."""

    at_stake: Estimate | None = None
    taken_in: Estimate | None = None
    stored: Estimate | None = None
    used: Estimate | None = None


class Shares:
    """What the history, the state and the actions gain at an agent's choices.

    The worth is the most that was really earned from the history: by a summary of it, earlier
    observations, the state, or the agent. Hindsight would blame the agent for not knowing its luck.
    """

    def __init__(self, readings: Readings, traces: list[Trace]) -> None:
        stakes, self._evidence = readings.stakes, readings.stakes.evidence
        self.trace = max(traces, key=lambda trace: trace.by_cue.mean())
        self._used, self._hindsight = readings.by_actions, stakes.hindsight
        self._by_history = _most(stakes.best_summary[1], self.trace.by_cue)
        self._stored = _most(readings.by_state, traces[0].states[0].gains)
        self._taken_in = _most(self._stored, *(trace.by_best_state for trace in traces))
        if self.trace.by_cue.mean() < _MOST * self._hindsight.mean():
            by_observations, by_states = self.trace.by_several()
            self._by_history = _most(self._by_history, by_observations)
            self._taken_in = _most(self._taken_in, by_states)
        self.ceiling = _most(self._by_history, self._taken_in, self._used)

    def pays(self, costs: Costs) -> bool:
        """Say whether the choices show that remembering beats the floor.

        A state can gain by reading the present better than our floor does. No swap costs then.
        """
        gains = self.ceiling if costs.swap_matters else self._by_history
        return self._evidence.evident(gains)

    def miss_swaps(self, costs: Costs) -> bool:
        """Say whether a swap costs much, and yet the agent's single actions seem to earn nothing.

        That is so if it undoes a wrong action. Then only its own mistakes are left at stake.
        """
        slight = self._used.mean() < _SLIGHT * costs.swap.value
        return costs.swap_matters and bool(slight or not self._evidence.evident(self._used))

    @property
    def has_cue(self) -> bool:
        """Whether one earlier observation gives half of the worth or more."""
        gains = self.trace.by_cue
        return self._evidence.evident(gains) and gains.mean() >= self.ceiling.mean() / 2

    @cached_property
    def lost_after(self) -> int | None:
        return self.trace.lost_after() if self.has_cue else None

    @property
    def figures(self) -> Figures:
        shares = map(self._share, (self._taken_in, self._stored, self._used))
        return Figures(self._evidence.mean(self.ceiling), *shares)

    def finding(self, rest_is_luck: Callable[[], bool]) -> Finding:
        """Judge an agent whose choices show that remembering pays."""
        used = self._share(self._used)
        if used.high < _MOST:
            return self._fault()
        if used.value < _MOST or used.low < 1 / 2:
            return _THIN
        near_hindsight = self._used.mean() >= _MOST * self._hindsight.mean()
        return _SOUND if near_hindsight or rest_is_luck() else _BEYOND_SUMMARIES

    def finding_by_swaps(self, costs: Costs) -> Finding:
        """Judge an agent that undoes a wrong action: by whether another's state does better."""
        regret = (self._hindsight - self._used).mean()
        if costs.one_way.value >= _MOST and regret <= (1 - _MOST) * costs.swap.value:
            return _SOUND
        return self._fault() if costs.one_way.high < _MOST and self.pays(costs) else UNMEASURED

    def _fault(self) -> Finding:
        """Name the largest part of the agent's shortfall, if that is clearly above 0."""
        # What the actions earn, the state must have held, though our read-out may not find it.
        used = _most(self._used, 0 * self._used)
        stored, taken_in = _most(self._stored, used), _most(self._taken_in, used)
        gaps = {
            "not-stored": self.ceiling - taken_in,
            "lost": taken_in - stored,
            "unused": stored - used,
        }
        name = max(gaps, key=lambda name: gaps[name].mean())
        if not self._evidence.evident(gaps[name]):
            return _THIN
        if name == "lost" and self.lost_after is not None:
            steps = f"{self.lost_after} step{'s' if self.lost_after > 1 else ''}"
            sentence = f"The state takes the cue in, and loses it {steps} later."
            return _FAULTS[name]._replace(sentence=sentence)
        return _FAULTS[name]

    def _share(self, gains: np.ndarray) -> Estimate:
        return self._evidence.share(gains, self.ceiling, float(self.ceiling.mean()))


def _most(*gains: np.ndarray) -> np.ndarray:
    """Give those gains [D] that have the highest mean."""
    return max(gains, key=np.mean)


_SOUND = Finding("sound", "The agent's choices earn most of what remembering is worth.")
_MORE = "Raise `steps`, for more episodes and forks."
_THIN = Finding("unclear", "Remembering pays here, but the intervals settle no more.", _MORE)
_BEYOND_SUMMARIES = Finding(
    "unclear",
    "The agent earns all that we can read from the history, but more hangs on something hidden.",
    "Compare its return with the best that is known for this task.",
)
UNMEASURED = Finding(
    "unclear",
    "The agent's return rests on its memory, but we cannot tell how much a better one would add.",
    _BEYOND_SUMMARIES.advice,
)
_FAULTS = {
    "not-stored": Finding(
        "not-stored",
        "The history shows what the choice depends on, and the state does not take it in.",
        "Check that the encoder is given that part of the observation, that it feeds the state, "
        "and that backpropagation spans the steps from the cue to the choice. If all that holds, "
        "add qpwm.ResponseLoss.",
    ),
    "lost": Finding(
        "lost",
        "The state takes the cue in, and has lost it by the choice.",
        "Check where the state is reset, that evaluation passes it on, and that backpropagation "
        "spans the steps from the cue to the choice. If all that holds, add qpwm.ResponseLoss.",
    ),
    "unused": Finding(
        "unused",
        "The state holds what the choice depends on, and the actions do not follow it.",
        "Check that the policy's head was trained and loaded. Then look at credit assignment: "
        "the discount, the entropy bonus, and the length of backpropagation.",
    ),
}
_ELSEWHERE = "Look at something other than memory."
_EXPLORE = "Look at exploration, and at any penalty that makes standing still pay."
ABSENT: dict[Absence, Finding] = {
    "no choice": Finding(
        "not-reached", "The agent never comes to a choice that changes its return.", _EXPLORE
    ),
    "avoided": Finding(
        "not-reached",
        "Remembering pays in random play, but the agent does not come to those choices.",
        _EXPLORE,
    ),
    "unseen": Finding(
        "not-reached",
        "The agent never sees what its choice depends on: equal histories need unequal actions.",
        "Look at exploration, and check that the task and its wrappers can show the cue at all.",
    ),
    "present": Finding(
        "not-needed",
        "At this agent's choices, the last observation and the clock earn all that there is.",
        _ELSEWHERE,
    ),
    "luck": Finding(
        "not-needed",
        "What the last observation and the clock miss at this agent's choices is luck.",
        _ELSEWHERE,
    ),
    "forgiving": Finding(
        "unclear",
        "The agent beats the best of random play, and makes up for any one action of ours.",
        _BEYOND_SUMMARIES.advice,
    ),
    "steady": Finding(
        "not-needed",
        "The agent beats the best of random play, and neither shows that remembering pays.",
        _ELSEWHERE,
    ),
    "unread": Finding(
        "unclear",
        "The best choice depends on something hidden, which we could not read from the history.",
        f"It may never be shown, or need a more intricate memory than our summaries. {_MORE}",
    ),
    "few": Finding(
        "unclear", "These episodes, or the choices found in them, are too few to tell.", _MORE
    ),
}

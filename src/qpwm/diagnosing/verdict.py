"""The rule that turns an agent's measurements into a verdict, and the verdicts' words."""

from typing import Literal, NamedTuple

import numpy as np

from qpwm.diagnosing.absence import Absence
from qpwm.diagnosing.tracing import Readings, Trace
from qpwm.scoring.evidence import Estimate

Verdict = Literal["sound", "not-needed", "not-reached", "not-stored", "lost", "unused", "unclear"]
_MOST = 0.8  # of what remembering is worth, which a sound agent earns
_SLIGHT = 0.1  # of what a swap costs


class Finding(NamedTuple):
    verdict: Verdict
    sentence: str
    advice: str = ""


class Shares:
    """What remembering is worth at an agent's choices, and how much of it gets how far.

    The worth is the most that was really earned from the history: by a summary of it, an earlier
    observation, the state, or the agent. Hindsight would blame the agent for not knowing its luck.
    """

    def __init__(self, readings: Readings, traces: list[Trace]) -> None:
        stakes, self._evidence = readings.stakes, readings.stakes.evidence
        self.trace = max(traces, key=lambda trace: trace.by_cue.mean())
        self._by_history = _most(stakes.best_summary[1], self.trace.by_cue)
        self._used, self._hindsight = readings.by_actions, stakes.hindsight
        self._stored = _most(readings.by_state, traces[0].states[0].gains)
        self._taken_in = _most(self._stored, *(trace.by_best_state for trace in traces))
        self.ceiling = _most(self._by_history, self._taken_in, self._used)

    @property
    def history_pays(self) -> bool:
        """Whether a read-out of the history clearly beats the floor."""
        return self._evidence.evident(self._by_history)

    @property
    def anything_pays(self) -> bool:
        """Whether that, the state or the agent does."""
        return self._evidence.evident(self.ceiling)

    @property
    def has_cue(self) -> bool:
        """Whether one earlier observation gives half of the worth or more."""
        gains = self.trace.by_cue
        return self._evidence.evident(gains) and gains.mean() >= self.ceiling.mean() / 2

    @property
    def at_stake(self) -> Estimate:
        return self._evidence.mean(self.ceiling)

    @property
    def taken_in(self) -> Estimate:
        return self._share(self._taken_in)

    @property
    def stored(self) -> Estimate:
        return self._share(self._stored)

    @property
    def used(self) -> Estimate:
        return self._share(self._used)

    def finding(self, lost_after: int | None) -> Finding:
        """Judge an agent whose episodes show that remembering pays."""
        if self.used.value >= _MOST:
            return self._of_the_best_found()
        # What the actions earn, the state must have held, though our read-out may not find it.
        used = _most(self._used, 0 * self._used)
        stored, taken_in = _most(self._stored, used), _most(self._taken_in, used)
        gaps = {
            "not-stored": self.ceiling - taken_in,
            "lost": taken_in - stored,
            "unused": stored - used,
        }
        name = max(gaps, key=lambda name: gaps[name].mean())
        if self.used.high >= _MOST or not self._evidence.evident(gaps[name]):
            return _THIN
        if name == "lost" and lost_after is not None:
            steps = f"{lost_after} step{'s' if lost_after > 1 else ''}"
            sentence = f"The state takes the cue in, and loses it {steps} later."
            return _FAULTS[name]._replace(sentence=sentence)
        return _FAULTS[name]

    def finding_by_swap(self, swap_cost: float) -> Finding:
        """Judge an agent by what a swap costs, where single choices show little of that."""
        regret = (self._hindsight - self._used).mean()
        return SOUND if regret <= _SLIGHT * swap_cost else UNMEASURED

    def misses(self, swap_cost: float) -> bool:
        """Say whether the choices show only a slight part of what a swap costs.

        An agent that undoes a wrong action leaves at stake only the choices that it gets wrong,
        however few those are.
        """
        return bool(self.ceiling.mean() < 2 * _SLIGHT * swap_cost)

    def _of_the_best_found(self) -> Finding:
        """Judge an agent that earns about as much as anything that we could read."""
        earned = self._used.mean()
        if self.used.low < 1 / 2:
            return _THIN
        if earned >= _MOST * self._hindsight.mean():
            return SOUND
        if self._by_history.mean() < _MOST * earned:
            return _BEYOND_SUMMARIES
        return SOUND._replace(
            advice=f"Hindsight earns {self._hindsight.mean():.2g} at a choice. That may be luck, "
            "or a memory which is more intricate than our summaries of the history."
        )

    def _share(self, gains: np.ndarray) -> Estimate:
        return self._evidence.share(gains, self.ceiling, float(self.ceiling.mean()))


def _most(*gains: np.ndarray) -> np.ndarray:
    """Give those gains [D] that have the highest mean."""
    return max(gains, key=np.mean)


SOUND = Finding("sound", "The agent's choices earn most of what remembering is worth.")
_MORE = "Raise `steps`, for more episodes and forks."
_THIN = Finding("unclear", "Remembering pays here, but the intervals settle no more.", _MORE)
_BEYOND_SUMMARIES = Finding(
    "unclear",
    "The agent uses its memory, but we cannot tell how much more a better one would earn.",
    "Compare its return with the best that is known for this task.",
)
UNMEASURED = Finding(
    "unclear",
    "The agent's return rests on its memory, but single choices do not show by how much.",
    _BEYOND_SUMMARIES.advice,
)
_FAULTS = {
    "not-stored": Finding(
        "not-stored",
        "The history shows what the choice depends on, and the state does not take it in.",
        "Check that the encoder is given that part of the observation, that it feeds the state, "
        "and that backpropagation spans the steps from the cue to the choice.",
    ),
    "lost": Finding(
        "lost",
        "The state takes the cue in, and has lost it by the choice.",
        "Check where the state is reset, that evaluation passes it on, and that backpropagation "
        "spans the steps from the cue to the choice.",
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
    "unread": Finding(
        "unclear",
        "The best choice depends on something hidden, which we could not read from the history.",
        f"It may never be shown, or need a more intricate memory than our summaries. {_MORE}",
    ),
    "few": Finding("unclear", "These episodes are too few to tell.", _MORE),
}

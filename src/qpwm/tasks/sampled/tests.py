"""Control tests of a `Sampled` task: contests between programs, with the same state and luck.

A step at which the programs' rewards differ is a choice. A test names one choice, such as the next
or the last, or else the whole return. Its outcome is a program that does well there, ranked among
those that ever earn most. So it counts choices and not steps, no reward's size matters to it, and
nor does a program that good play never follows.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import combinations, compress
from math import ceil
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from qpwm.errors import QpwmError
from qpwm.streams import stream
from qpwm.tasks.episodes import play, random_play
from qpwm.tasks.sampled.beliefs import path_posteriors
from qpwm.tasks.sampled.glimpses import Glimpses, glimpses_for, show_whole_state
from qpwm.tasks.sampled.programs import (
    Fork,
    Program,
    forks_of,
    good_programs,
    held_programs,
    returns_of,
    rewards_of,
)
from qpwm.tasks.sampled.simulator import Sampled
from qpwm.tasks.simulator import Stages
from qpwm.tasks.values import ROUNDING

if TYPE_CHECKING:
    from qpwm.tasks.gym.checking import Checked
    from qpwm.tasks.gym.environment import Step

GLIMPSE, RETURN, LAST = -3, -2, -1  # in `Contests.choices`
# The share of the weight that reliable glimpses have; and have if they show the whole state.
_GLIMPSED, _GLIMPSED_IF_WHOLE = 0.25, 0.9
_MOMENTS, _ALIKE = 6, 4  # lengths of history that tests are designed on, and histories of each
_FORKS, _PARTICLES = 4, 64  # for each of those histories
_FLOOR, _SLIGHT = 0.01, 1e-3  # the least weight of three tests, and the least worth keeping
_MANY = 20  # different rewards, beyond which they count as varying freely
_MOST_BLIND = 0.25  # of those histories, from which no program may reach a choice that lies ahead


@dataclass(frozen=True)
class Contests:
    """The control tests of a task that is not finite: its contests, and then its glimpses."""

    programs: np.ndarray  # [J, L] or, for action vectors, [J, L, D]: see `Program`
    openings: np.ndarray  # [J]
    rules: np.ndarray  # [J, X + 1, A or D]
    probe_numbers: np.ndarray  # [T]; 0 is the no-op
    choices: np.ndarray  # [T] counted from 0; or LAST, or RETURN, or GLIMPSE
    contenders: np.ndarray  # [T, J] the programs that earn most after some history
    weights: np.ndarray  # [T]
    glimpses: Glimpses  # the last tests
    highest_reward: float  # any above this is one that the programs do not reach

    see_rewards: ClassVar[bool] = True

    @property
    def outcome_values(self) -> np.ndarray:
        """The number [J, 1] of the program that each outcome stands for."""
        return np.c_[: len(self.programs)].astype(np.float32)

    @property
    def actions(self) -> np.ndarray:
        """A placeholder [T, 1] of zeros, since the programs choose the actions and no test does."""
        return np.zeros((len(self.weights), 1), int)

    @property
    def lengths(self) -> np.ndarray:
        """The steps [T] of each test, which are those of the programs."""
        return np.full(len(self.weights), self.programs.shape[1])

    @property
    def probed(self) -> np.ndarray:
        """Whether each test [T] starts with a probe other than the no-op."""
        return self.probe_numbers > 0

    @property
    def steps_per_rollout(self) -> int:
        """The most steps that one history takes for each of `responses.rollouts`."""
        return self.programs.shape[1]

    def layout(self, rollouts: int) -> tuple[tuple[int, int], type]:
        """Give the shape and type of one history's responses."""
        return (len(self.weights), len(self.programs) + 1), np.float32

    @cached_property
    def contestants(self) -> list[Program]:
        """The programs, rebuilt from the arrays that store them."""
        return list(map(Program, self.programs, self.openings.tolist(), self.rules))

    def responses(
        self, simulator: Sampled, states: "list[Step]", rollouts: int, key: int
    ) -> np.ndarray:
        """Give each test's outcome chances [T, J + 1] after a belief of equally likely states.

        The last outcome is that no program wins. The rollouts are shared out among the programs.
        """
        programs = self.contestants
        count, steps = ceil(rollouts / len(programs)), self.programs.shape[1]
        responses: np.ndarray = np.empty(*self.layout(rollouts))
        for probe in np.unique(self.probe_numbers).tolist():
            earned = _earned(simulator, programs, forks_of(states, probe, count, steps, key))
            tests = self.probe_numbers == probe
            responses[tests] = _chances(earned[:, self.choices[tests]], self.contenders[tests])
        chances = self.glimpses.chances(simulator, forks_of(states, 0, count, steps, key))
        responses[self.choices == GLIMPSE] = _binary_responses(chances, len(programs))
        return responses


def contests_for(simulator: Sampled, found: "Checked", stages: Stages) -> Contests:
    """Design a task's tests, or refuse it if they would miss its rewards."""
    steps = found.reach
    beliefs, endings = _design_beliefs(simulator, stages)
    forks = [
        (forks_of(states, probe, _FORKS, steps, 1), forks_of(states, probe, _FORKS, steps, 2))
        for probe in range(len(simulator.session.env.probes))
        for states in beliefs
    ]
    programs = good_programs(simulator, held_programs(simulator, steps), forks, stages)
    # Each probe and belief has two independent samples of forks: [probes, beliefs, 2, ...].
    earned = np.array(
        [
            [_earned(simulator, programs, sample) for sample in samples]
            for samples in stages("weighing", forks)
        ]
    ).reshape(-1, len(beliefs), 2, _FORKS, steps + 2, len(programs))
    contenders = np.asarray(_winners(earned).any((1, 2, 3)))
    outcomes = np.array(
        [
            [[_chances(sample, ranked) for sample in samples] for samples in by_belief]
            for by_belief, ranked in zip(earned, contenders, strict=True)
        ]
    )
    weights = np.array([_reliability(by_probe) ** 2 * _novelty(by_probe) for by_probe in outcomes])
    weights[:, [0, RETURN, LAST]] += _FLOOR
    probe_numbers, kept = np.nonzero(weights >= _SLIGHT * weights.sum())
    weights = weights[probe_numbers, kept] / weights[probe_numbers, kept].sum()

    unprobed = forks[: len(beliefs)]
    glimpses = glimpses_for(simulator, [fork for sample, _ in unprobed for fork in sample])
    seen = np.array(
        [[glimpses.chances(simulator, sample) for sample in samples] for samples in unprobed]
    )
    whole = show_whole_state(simulator, glimpses, found.played)
    share = _GLIMPSED_IF_WHOLE if whole else _GLIMPSED
    shares = share * _reliability(_binary_responses(seen, 2)) ** 2 / max(1, seen.shape[-1])
    highest = np.finfo(float).max if whole else _highest_reward(simulator, programs, forks)
    tests = Contests(
        programs=np.array([program.actions for program in programs]),
        openings=np.array([program.opening for program in programs]),
        rules=np.array([program.rule for program in programs]),
        probe_numbers=np.pad(probe_numbers, (0, len(shares))),
        choices=np.r_[np.r_[:steps, RETURN, LAST][kept], np.full(len(shares), GLIMPSE)],
        contenders=np.pad(contenders[probe_numbers, kept], [(0, len(shares)), (0, 0)]),
        weights=np.r_[weights * (1 - shares.sum()), shares],
        glimpses=glimpses,
        highest_reward=highest,
    )
    if not whole:  # or else no reward can depend on anything that the tests miss
        _check_choices(simulator, programs, (outcomes[..., LAST, -1] == 1).all((0, 2)), endings)
        check_reached(simulator, tests, *found.best_reward(), "random play")
    return tests


def _highest_reward(
    simulator: Sampled, programs: list[Program], forks: list[tuple[list[Fork], list[Fork]]]
) -> float:
    """Give the highest reward that the programs earn, and somewhat more if rewards vary freely."""
    rewards = np.unique(
        [rewards_of(simulator, programs, fork) for sample, _ in forks for fork in sample]
    )
    margin = rewards[-1] - np.median(rewards) if len(rewards) > _MANY else 0
    return float(rewards[-1] + margin)


def _check_choices(
    simulator: Sampled, programs: list[Program], undecided: np.ndarray, endings: "list[Step]"
) -> None:
    """Refuse programs that meet no choice after some histories, though their episodes did later."""
    steps = len(programs[0].actions)
    missed = [
        _winners(_earned(simulator, programs, forks_of([step], 0, _FORKS, steps, 1))).any()
        for step in compress(endings, undecided)
    ]
    if undecided.all() or sum(missed) > _MOST_BLIND * len(endings):
        raise _unreached_error(
            simulator,
            f"after {undecided.mean():.0%} of histories, no way to act that was tried earns more "
            f"than another within {steps} steps",
        )


def check_reached(
    simulator: Sampled,
    tests: Contests,
    reward: float,
    start: "Step",
    draws: list[float],
    earner: str,
) -> None:
    """Refuse tests that never come to a reward which some other play has earned.

    It may have been mere luck, so the programs also get that episode's `start` and `draws`.
    """
    if (least := reward - ROUNDING * abs(reward)) > tests.highest_reward:
        fork = Fork(start, 0, np.resize(draws, tests.programs.shape[1]).tolist())
        if least > rewards_of(simulator, tests.contestants, fork).max():
            raise _unreached_error(
                simulator, f"{earner} earned a reward of {reward:g}, and no test did"
            )


def _unreached_error(simulator: Sampled, symptom: str) -> QpwmError:
    """Make the error for tests that do not reach a task's rewards."""
    return QpwmError(
        f"The tests of {simulator.session.env.source} do not reach its rewards: {symptom}. So they "
        "would miss what control needs. If a reward comes late, raise horizon. If it takes a long "
        "and exact sequence, give the environment probes() that start nearer to it."
    )


def _earned(simulator: Sampled, programs: list[Program], forks: list[Fork]) -> np.ndarray:
    """Give what each program earns [forks, L + 2, J]: at each choice, in all, and at the last one.

    At a choice that does not come, all earn 0.
    """
    earned = np.zeros((len(forks), len(programs[0].actions) + 2, len(programs)))
    for rows, fork in zip(earned, forks, strict=True):
        rewards = rewards_of(simulator, programs, fork)
        if len(choices := rewards.T[_winners(rewards.T).any(1)]):
            rows[: len(choices)], rows[LAST] = choices, choices[-1]
            rows[RETURN] = returns_of(rewards - rewards.max(0))
    return earned


def _winners(earned: np.ndarray) -> np.ndarray:
    """Flag the programs that earn most along the last axis, unless all earn the same."""
    most = earned.max(-1, keepdims=True)
    winners = earned >= most - ROUNDING * np.abs(most)
    return winners & ~winners.all(-1, keepdims=True)


def _chances(earned: np.ndarray, contenders: np.ndarray) -> np.ndarray:
    """Give the tests' chances [T, J + 1] from what was earned [forks, T, J]; last, of no winner.

    A program's chance grows with the contenders that it beats. With two, the winner takes all. With
    many, the chances shift by degrees as a remembered quantity does.
    """
    winners = _winners(earned)
    ranked = contenders | winners
    beats = (earned - ROUNDING * np.abs(earned))[..., None] > earned[..., None, :]
    points = (beats & ranked[..., None, :]).sum(-1) * ranked + winners
    points = np.concatenate([points, ~points.any(-1, keepdims=True)], -1)
    return (points / points.sum(-1, keepdims=True)).mean(0)


def _design_beliefs(simulator: Sampled, stages: Stages) -> "tuple[list[list[Step]], list[Step]]":
    """Play at random, and give beliefs to design the tests on, and each episode's last live step.

    The beliefs come in groups of `_ALIKE`, whose histories have the same length.
    """
    count = _MOMENTS * _ALIKE
    key = stream(0, "design")
    played = play(simulator, random_play(simulator, key), count, key)
    running = played.histories.lengths - played.ended
    rows = np.argsort(running, kind="stable")  # so that the longest episodes give the last moment
    shortest = running[rows].reshape(_MOMENTS, _ALIKE).min(1)
    lengths = np.repeat(1 + (np.arange(_MOMENTS) + 0.5) / _MOMENTS * shortest, _ALIKE).astype(int)

    def filtered(lengths: np.ndarray, particles: int) -> "list[list[Step]]":
        """Give the particles of each episode's first `lengths` observations."""
        histories = played.histories.prefixes(rows, lengths)
        progress = stages("filtering", range(count))
        posteriors = path_posteriors(simulator, histories, particles, 0, progress)
        return [posteriors.states(simulator.session.env, h) for h in range(count)]

    return filtered(lengths, _PARTICLES), [states[0] for states in filtered(running[rows], 1)]


def _binary_responses(chances: np.ndarray, n_outcomes: int) -> np.ndarray:
    """Lay out the chances of tests with two outcomes as responses [..., n_outcomes + 1]."""
    responses = np.zeros((*chances.shape, n_outcomes + 1))
    responses[..., 0], responses[..., 1] = 1 - chances, chances
    return responses


def _novelty(outcomes: np.ndarray) -> np.ndarray:
    """Say from 0 to 1 what each test [L + 2] adds, from outcomes [beliefs, 2, L + 2, J + 1].

    A choice that always has the winners of the one before adds nothing. And later choices count
    less, since there are many.
    """
    choices = outcomes[..., :RETURN, :]
    come = choices[..., 1:, -1] == 0
    changed = np.abs(np.diff(choices, axis=-2)).sum(-1) / 2 * come
    shares = np.minimum(1, 2 * changed.sum((0, 1)) / come.sum((0, 1)).clip(1))
    return np.r_[1, shares / np.sqrt(2 + np.arange(len(shares))), 1, 1]


def _reliability(responses: np.ndarray) -> np.ndarray:
    """Say from 0 to 1 how reliably each test tells apart histories of the same length.

    `responses` [beliefs, 2, T, K + 1] has two independent estimates. What only the step count or
    luck moves gets 0.
    """
    spread = responses[..., :-1] + responses[..., -1:] / (responses.shape[-1] - 1)
    runs = spread.reshape(_MOMENTS, _ALIKE, *spread.shape[1:])
    gaps = np.concatenate([runs[:, i] - runs[:, j] for i, j in combinations(range(_ALIKE), 2)])
    signal, total = (gaps[:, 0] * gaps[:, 1]).sum((0, 2)), np.square(gaps).sum((0, 1, 3)) / 2
    return np.maximum(signal, 0) / np.maximum(total, ROUNDING)

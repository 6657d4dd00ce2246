"""Run many episodes side by side, so that an agent can take their steps in one batch."""

from collections.abc import Callable, Generator, Iterable, Iterator
from typing import Any, TypeVar

from qpwm.collecting.forks.player import Player
from qpwm.collecting.progress import Bar
from qpwm.diagnosing.agents import Stepper, Turn

Result = TypeVar("Result")
Item = TypeVar("Item")
# Plays one environment. It yields the agent's turns, and is sent the agent's state and action.
Job = Generator[Turn, tuple[Any, Any], Result]


class Lockstep:
    """An agent, and several copies of its environment."""

    def __init__(self, stepper: Stepper, players: list[Player], bar: Bar) -> None:
        self.stepper, self.bar, self._players = stepper, bar, players
        self.player = players[0]  # for what needs no agent

    @property
    def steps(self) -> int:
        """The simulator's steps so far."""
        return sum(player.steps for player in self._players)

    def within(self, budget: int, stage: str, items: Iterable[Item]) -> Iterator[Item]:
        """Give items until `budget` more steps have been taken, and show them on the bar."""
        self.bar.start(stage, budget)
        began = shown = self.steps
        for item in items:
            if (steps := self.steps) - began >= budget:
                return
            self.bar.advance(steps - shown)
            shown = steps
            yield item

    def run(self, jobs: Iterable[Callable[[Player], Job[Result]]]) -> list[Result]:
        """Run each job on a free environment, and give their results in order.

        A job is taken from `jobs` only when it can start, so they may depend on `steps`.
        """
        results: dict[int, Result] = {}
        idle, waiting = list(self._players), []

        def resume(number: int, job: Job[Result], player: Player, answer: Any) -> None:
            try:
                waiting.append((number, job, player, job.send(answer)))
            except StopIteration as ended:
                results[number] = ended.value
                idle.append(player)

        numbered = enumerate(jobs)
        while True:
            while idle and (following := next(numbered, None)):
                number, start = following
                resume(number, start(player := idle.pop()), player, None)
            if not waiting:
                return [results[number] for number in sorted(results)]
            batch, waiting = waiting, []
            answers = self.stepper.answers([turn for *_, turn in batch])
            for (number, job, player, _), answer in zip(batch, answers, strict=True):
                resume(number, job, player, answer)

"""`diagnose` at its default sizes, and the callback's share of a training, with RecurrentPPO."""

from functools import partial

import gymnasium
from gymnasium.wrappers import FlattenObservation
from sb3_contrib import RecurrentPPO

import qpwm
from benchmarks.tasks import small_view
from benchmarks.timing import Figures, seconds

TASKS = {
    **{
        name: lambda name=name: FlattenObservation(gymnasium.make(f"popgym:popgym-{name}-v0"))
        for name in ("RepeatPreviousEasy", "CountRecallEasy", "PositionOnlyCartPoleEasy")
    },
    "MiniGrid-MemoryS7, 3 x 3": lambda: FlattenObservation(small_view("MemoryS7")),
}
_STEPS = 12_288


class _Timed(qpwm.sb3.MemoryCallback):
    seconds, scores = 0.0, 0

    def _log(self) -> None:
        self.seconds, self.scores = self.seconds + seconds(super()._log), self.scores + 1


def run() -> Figures:
    for name, make in TASKS.items():
        agent = qpwm.sb3.Agent(_model(make), deterministic=False)
        yield f"{name}: seconds", seconds(partial(qpwm.diagnose, agent, make, progress=False))
    callback = _Timed(make := TASKS["RepeatPreviousEasy"])
    training = seconds(partial(_model(make).learn, _STEPS, callback))
    yield "the callback's % of a training", 100 * callback.seconds / training
    yield "its seconds for a score", callback.seconds / callback.scores


def _model(make: object) -> RecurrentPPO:
    """Make an untrained agent with an LSTM of 64."""
    sizes = {"lstm_hidden_size": 64}
    return RecurrentPPO("MlpLstmPolicy", make(), policy_kwargs=sizes, seed=0, device="cpu")

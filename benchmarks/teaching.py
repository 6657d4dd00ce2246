"""What `ResponseCallback` adds to the time of a RecurrentPPO, with sb3-contrib's own policy."""

from functools import partial

from sb3_contrib import RecurrentPPO
from stable_baselines3.common.env_util import make_vec_env

from benchmarks.timing import Figures, seconds
from qpwm.sb3 import ResponseCallback
from qpwm.sb3.lessons import Lesson
from qpwm.study.recurrent.tasks import TASKS
from qpwm.study.recurrent.training import new_model


class _Timed(ResponseCallback):
    """Keeps the seconds that it spends on forks, and on all else."""

    forking = working = 0.0

    def new_lessons(self) -> list[Lesson]:
        lessons: list[Lesson] = []
        self.forking += seconds(lambda: lessons.extend(ResponseCallback.new_lessons(self)))
        return lessons

    def _on_rollout_end(self) -> None:
        self.working += seconds(super()._on_rollout_end)

    def _teach(self) -> None:
        self.working += seconds(super()._teach)


def run() -> Figures:
    for name in ("repeat-previous", "corridor", "minigrid-memory"):
        task = TASKS[name]
        for sizes, (model, steps) in {
            "the benchmark's": (new_model(task, 0, 3e-3, 0.01, "MlpLstmPolicy"), 60_000),
            "sb3's default": (RecurrentPPO("MlpLstmPolicy", make_vec_env(task.make, 8)), 6000),
        }.items():
            callback = _Timed(task.make)
            ppo = seconds(partial(model.learn, steps, callback)) - callback.working
            teaching = callback.working - callback.forking
            yield f"{name}, {sizes} sizes: teaching, % of PPO", 100 * teaching / ppo
            yield f"{name}, {sizes} sizes: forks, % of PPO", 100 * callback.forking / ppo

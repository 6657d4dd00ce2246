"""The full-size response build, Zarr writes included, against deep copies of the environment."""

from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

import numpy as np
import zarr

from benchmarks.timing import Figures, side_by_side
from qpwm.envs import load_domain
from qpwm.storage.profiles import load_profiles, profile_writer
from qpwm.study.config.loading import load_settings
from qpwm.tasks.collection import collect_histories
from qpwm.tasks.finite.compiler import compile_training_split
from qpwm.tasks.finite.rollouts import build_responses, draws_for
from tests.reference.rollouts import plain_responses

REFERENCE_HISTORIES = 4


def run() -> Figures:
    """Time GridWorld's response build on one core and on two, and by deep copies."""
    settings, domain = load_settings(), load_domain("gridworld")
    task = domain.compile_task()
    histories, _, _ = collect_histories(task.simulator, settings.histories, settings.data_seed)
    posteriors = task.posteriors(histories)
    draws = draws_for(task.tests, settings.responses.rollouts, 0)

    with TemporaryDirectory() as folder, zarr.config.set({"threading.max_workers": 1}):

        def build(threads: int) -> int:
            """Build and store all the responses on so many threads, and return the steps taken."""
            path = Path(folder, str(threads))
            with profile_writer(path, len(posteriors), task, settings.responses, {}) as write:
                return build_responses(
                    task.simulator, task.tests, posteriors, draws, write, threads
                )

        began = perf_counter()
        steps = build(1)
        first = perf_counter() - began
        one, two = side_by_side(lambda: build(1), lambda: build(2), budget=25)
        built = [load_profiles(Path(folder, name)).responses for name in "12"]

    _, states = compile_training_split(domain)
    began = perf_counter()
    plain = [
        plain_responses(domain, states, posteriors.row(h), draws.fork)
        for h in range(REFERENCE_HISTORIES)
    ]
    plain_rate = sum(taken for _, taken in plain) / (perf_counter() - began)

    yield "simulator steps taken", steps
    yield "seconds to compile the kernel", first - one
    yield "million steps per second, one core", steps / one / 1e6
    yield "ratio, two cores to one", one / two
    yield "identical output on two cores", np.array_equal(*built)
    yield "deep copies: steps per second", plain_rate
    yield "deep copies: same output", np.allclose([f for f, _ in plain], built[0][: len(plain)])
    yield "ratio to deep copies", steps / one / plain_rate

"""What a job asks of a cluster. Sizes follow from the settings, so they suit any preset.

The rates are a few times those of docs/performance.md.
"""

from math import ceil
from typing import NamedTuple

from qpwm.domains import DOMAINS
from qpwm.plugins import is_code
from qpwm.settings import Settings
from qpwm.study.layout import updates

_PYTHON_MB, _STARTING_MINUTES = 1000, 10
_PAPER_LATENT = 256


class Request(NamedTuple):
    mem_mb: int
    runtime: int  # minutes
    gpu: int | None
    slurm_account: str | None
    slurm_partition: str | None


def request(s: Settings, stage: str, domain: str | None, seeds: int, attempt: int) -> Request:
    """Each further attempt adds half of the first one's memory, and all of its time."""
    megabytes, minutes = _need(s, stage, domain, seeds)
    gpu, cluster = uses_gpu(s, stage), s.cluster
    return Request(
        (1 + attempt) * ceil((_PYTHON_MB + megabytes) / 2),
        min(attempt * ceil(_STARTING_MINUTES + minutes), cluster.max_minutes),
        1 if gpu else None,
        cluster.account,
        (cluster.gpu_partition if gpu else None) or cluster.partition,
    )


def uses_gpu(s: Settings, stage: str) -> bool:
    """With `auto`, planning stays on CPUs, which are easier to get."""
    planning = stage in ("evaluate", "validate") and s.compute.device == "cuda"
    return planning or (stage == "train" and s.compute.device != "cpu")


def _need(s: Settings, stage: str, domain: str | None, seeds: int) -> tuple[float, float]:
    """Megabytes and minutes, beyond those of starting Python."""
    entry = DOMAINS.get(domain or "")
    horizon, images = (entry.horizon, entry.inference == "vae") if entry else (0, False)
    # CartPole and some controls keep a distance for every two histories.
    distances_mb = 4e-6 * s.histories.train**2
    profiles_mb = (
        1e-4 * s.histories.train * (s.responses.rollouts if entry and not entry.finite else 10)
    )
    if domain in s.tasks:  # how fast a user's environment steps is unknown
        horizon, profiles_mb = s.tasks[domain].horizon, 10 * profiles_mb
        if stage not in ("train", "pairs", "export", "replay", "histories"):
            return 4000, s.cluster.max_minutes / 4 if is_code(s.tasks[domain].source) else 60
    width = s.model.latent / _PAPER_LATENT
    plans = s.planner.population * s.planner.iterations * s.planner.horizon
    minutes_to_play = s.evaluation.episodes * horizon * plans * width * 3e-8

    if stage == "train":
        pairs = s.training.auxiliary_batch**2 / 256**2
        each_mb = width * (200 + 300 * pairs + 60 * images * s.training.snapshots)
        if entry and not entry.finite:
            each_mb += 6e-3 * s.training.auxiliary_batch * s.training.return_samples
        on_cpu = seeds * width * (0.3 + pairs)
        seconds = horizon / 50 * (0.03 + on_cpu / 100 if uses_gpu(s, stage) else on_cpu)
        return (
            2 * distances_mb + 10 * profiles_mb + seeds * each_mb,
            updates(s, domain or "") * seconds / 60,
        )
    rollout_minutes = 2e-7 * s.histories.train * s.responses.rollouts * horizon
    oracle_minutes = (
        1e-7 * s.oracle.states * s.oracle.returns * s.oracle.masses * s.oracle.iterations
    )
    pairing = 2 * distances_mb + 12 * profiles_mb, distances_mb * profiles_mb / 2000
    return {
        "evaluate": (1000 * width, 3 * s.training.snapshots * minutes_to_play),
        "validate": (500 * width, minutes_to_play),
        "yardsticks": (500, 3 * minutes_to_play),
        "posteriors": (200, 2e-6 * s.histories.train * s.beliefs.particles),
        "vae": (500, 1e-5 * s.vae.frames * s.vae.epochs),
        "responses": (2 * profiles_mb, rollout_minutes),
        "pairs": pairing,
        "export": (pairing[0], pairing[1] + rollout_minutes),  # with its check of calibration
        "oracle": (500, oracle_minutes),
        "audit_memory": (
            1000,
            len(s.seeds) * len(s.memory.conditions) * s.memory.depth * minutes_to_play / 4,
        ),
        "audit_calibration": (
            2000,
            oracle_minutes + s.calibration.visits / s.evaluation.episodes * minutes_to_play,
        ),
        "audit_xq": (1000, 2e-3 * len(s.seeds) * len(s.conditions) * s.xq.samples * width),
        "audit_reliability": (1000, 3 * width * s.reliability.restarts),
    }.get(stage, (1000, 0))

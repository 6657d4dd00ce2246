"""What a job costs: the one model behind `qpwm estimate`, the time left, and a cluster's requests.

A job is named by its log, as in train/runs/gridworld/qp/1/10_11_12. Seconds are those of one core
of the Zen 5 in docs/performance.md. Sizes follow from the settings, to suit any preset.
"""

from math import ceil
from typing import NamedTuple

from qpwm.envs import ENVS, LADDER, needs_gl
from qpwm.plugins import is_pomdp
from qpwm.study.agent.objectives import OBJECTIVES, is_supervised
from qpwm.study.config.settings import ModelSettings, Settings, TrainingConfig
from qpwm.study.workflow.layout import SWEEP, TERMINAL, training_config
from qpwm.tasks.responses.pairs import FEW_CLASSES, MAX_CLASSES
from qpwm.tasks.simulator import DEFAULT_HORIZON

_IMAGE = 64 * 64 * 3
_START, _START_WITH_TORCH = 0.7, 2.0  # seconds
_PYTHON_MB, _QUEUE_MINUTES = 1000, 10  # that every request begins with
_SLACK = 4  # a cluster's time limit, over the time expected


class Cost(NamedTuple):
    seconds: float
    memory_mb: float = 1000  # beyond Python's own
    disk_mb: float = 0.03


class Request(NamedTuple):
    mem_mb: int
    runtime: int  # minutes
    gpu: int | None
    slurm_account: str | None
    slurm_partition: str | None


class _Shape(NamedTuple):
    """What the costs depend on, of a domain."""

    horizon: int
    steps: float  # of an evaluation episode, as a guess
    splits: int
    images: bool = False
    continuous: bool = False
    particles: bool = False


def request(s: Settings, job: str, attempt: int) -> Request:
    """Each further attempt adds half of the first one's memory, and all of its time."""
    stage, cluster = job.partition("/")[0], s.cluster
    seconds, megabytes, _ = cost(s, job, gpu := uses_gpu(s, stage))
    minutes = _QUEUE_MINUTES + _SLACK * seconds / 60
    task = s.tasks.get(domain_of(job))
    if task and stage not in ("train", "pairs", "histories"):  # how fast its code runs is unknown
        minutes += cluster.max_minutes / 4 if not is_pomdp(task.source) else 60
        megabytes = max(megabytes, 4000)
    return Request(
        (1 + attempt) * ceil((_PYTHON_MB + megabytes) / 2),
        min(attempt * ceil(minutes), cluster.max_minutes),
        1 if gpu else None,
        cluster.account,
        (cluster.gpu_partition if gpu else None) or cluster.partition,
    )


def uses_gpu(s: Settings, stage: str) -> bool:
    """On a cluster. With `auto`, planning stays on CPUs, which are easier to get."""
    return s.compute.device in {"train": ("auto", "cuda"), "evaluate": ("cuda",)}.get(stage, ())


def domain_of(job: str) -> str:
    stage, *key = job.split("/")
    return "".join(key[1:2] if stage in ("train", "evaluate", "audit") else key[:1])


def cost(s: Settings, job: str, gpu: bool = False, step: float = 0) -> Cost:
    """`step` is the seconds of one step of its domain, if that runs in plain Python."""
    (stage, *key), d = job.split("/"), _shape(s, domain_of(job))
    if stage == "train":
        return _training(
            s, d, training_config(s, *key[:4]), len(key[4].split("_")), gpu, bool(step)
        )
    if stage == "evaluate":
        plays = _plays(s, d) if key[0] == TERMINAL else s.training.snapshots
        plays = 1 if key[0] == SWEEP and s.selection.by == "final" else plays
        return Cost(_START_WITH_TORCH + plays * _play(s, d, gpu, step), 4 * s.model.latent)
    if stage == "audit":
        return Cost(_START_WITH_TORCH + 1 + _audit(s, d, key[0], step), 2000)
    if stage == "yardsticks":
        return Cost(_START_WITH_TORCH + d.splits * _play(s, d, False, step) / 2, 500)
    n = s.histories.train if "train" in key else s.histories.heldout
    share = 1 / int(key[2].rpartition("-")[2]) if stage == "responses" and key[2:] else 1
    scalar = d.continuous or bool(step)  # then no two profiles are alike
    profiles_mb = 1e-4 * n * (s.responses.rollouts if scalar or domain_of(job) in s.tasks else 10)
    distances_mb = 4e-6 * n**2  # of an export
    matrix_mb = 0 if d.continuous else 4e-6 * min(n, FEW_CLASSES) ** 2
    pairing = 4 + profiles_mb / 30, 2 * matrix_mb + (3 if d.continuous else 12) * profiles_mb
    particles = s.beliefs.particles * n * (1e-7 + step * d.horizon / 3)
    rollouts = s.responses.rollouts * n * share * (1e-6 * (1 + 2 * d.continuous) + 300 * step)
    seconds, *sizes = {
        "compile": (1 + 6 * needs_gl(domain_of(job)), 1000, 0.05 + d.images),
        "replay": (
            5000 * d.horizon * step * s.replay.fraction,
            1000,
            (0.7 + 70 * d.continuous) * s.replay.fraction * (1 if "train" in key else 0.1),
        ),
        "histories": (s.histories.train * d.horizon * step, 1000, 1e-4 * s.histories.train),
        "vae": (2 + 4e-5 * s.vae.frames * s.vae.epochs, 500),
        "posteriors": (
            (3 + particles) * (d.particles or bool(step)),
            200,
        ),
        "responses": (
            2.5 + rollouts,
            2 * profiles_mb,
            share * profiles_mb * (1.5 if scalar else 0.1),
        ),
        "pairs": (*pairing, 0.05),
        "export": (
            pairing[0] + 2 + scalar * distances_mb * profiles_mb / 1000,
            pairing[1] + 2 * distances_mb + 4 * profiles_mb,
            0.2 + scalar * distances_mb,
        ),
        "oracle": (_oracle(s, d, step), 500),
        "animations": (_START_WITH_TORCH + 1,),
    }.get(stage, (2, 1000, 0.1))
    return Cost(_START + seconds, *sizes)


def _shape(s: Settings, domain: str) -> _Shape:
    if task := s.tasks.get(domain):
        horizon = task.horizon or DEFAULT_HORIZON  # its own is not known until it is compiled
        return _Shape(horizon, horizon, 1 + len(task.splits))
    if not (entry := ENVS.get(domain)):
        return _Shape(0, 0, 0)
    steps = entry.horizon * (0.4 if entry.finite else 1)
    splits = 3 if entry.finite and domain not in LADDER else 2
    images, particles = entry.inference == "vae", entry.inference != "exact"
    return _Shape(entry.horizon, steps, splits, images, not entry.finite, particles)


def _weights(size: ModelSettings) -> float:
    """Thousands, apart from those that touch an observation. Each is a multiply-add per step."""
    h, z, hidden = size.deterministic, size.stochastic, size.hidden
    return (3 * h * (h + z) + hidden * (2 * h + 4 * z + 4 * (h + z) + hidden)) / 1000


def _training(
    s: Settings, d: _Shape, config: TrainingConfig, seeds: int, gpu: bool, scalar: bool
) -> Cost:
    size, training, objective = config.model, config.training, config.condition.objective
    auxiliary = training.auxiliary_batch * is_supervised(objective)
    sequences, pairs = (training.batch + 0.35 * auxiliary) / 50, (auxiliary / 256) ** 2
    reads_distances = objective in OBJECTIVES and OBJECTIVES[objective].reads == "distances"
    # Milliseconds of one seed's update: the objective's share, the products, and the images.
    each = 0.1 + 1.2 * bool(auxiliary) + 0.04 * _weights(size) * sequences
    each += 0.05 * size.hidden * d.images
    each += 30 * (config.condition.backbone == "rssm-conv")
    each *= d.horizon / 50 * (1.7 if d.continuous else 1)  # whose episodes seldom end early
    each += 215 * pairs * (size.latent / 256) ** 2 * (objective == "md")
    each += 9 * pairs * d.continuous * s.responses.rollouts / 100 * reads_distances
    samples = auxiliary * training.return_samples * (d.continuous or scalar) * (objective == "tr")
    each += 0.01 * samples
    update = 8 * d.horizon / 50 + seeds * each / 40 if gpu else seeds * each
    model_mb = 4e-3 * _weights(size) + 8e-6 * size.hidden * _IMAGE * d.images
    width, n = size.latent / 256, s.histories.train
    each_mb = width * (200 + 300 * pairs + 60 * d.images * training.snapshots) + 6e-3 * samples
    # A control may make every history a class of its own.
    controlled = config.condition.targets != "plain" and n <= MAX_CLASSES and not d.continuous
    matrix_mb = 8e-6 * (n if controlled else min(n, FEW_CLASSES)) ** 2
    return Cost(
        _START_WITH_TORCH + 0.5 + training.updates * update / 1000,
        matrix_mb + 1e-3 * n * (s.responses.rollouts if d.continuous else 10) + seeds * each_mb,
        seeds * (model_mb * (training.snapshots + 1) + 0.05),
    )


def _plays(s: Settings, d: _Shape) -> int:
    """Of a reported run: one for each split and snapshot that is evaluated."""
    snapshots = s.training.snapshots
    return snapshots * d.splits if s.evaluation.curves == "all" else snapshots - 1 + d.splits


def _play(s: Settings, d: _Shape, gpu: bool, step: float) -> float:
    """Seconds of one model's episodes on one split."""
    imagined = s.planner.population * s.planner.iterations * s.planner.horizon
    action = 1e-3 if gpu else 1.5e-9 * imagined * (_weights(s.model) + 100)
    calls = 1.5e-4 * s.planner.iterations * s.planner.horizon  # whatever the number of episodes
    return d.steps * (s.evaluation.episodes * (action + step) + calls)


def _oracle(s: Settings, d: _Shape, step: float) -> float:
    o = s.oracle
    fit = 4e-7 * o.states * o.returns * o.masses * o.iterations * d.continuous
    return 1 + fit + 300 * step * s.histories.heldout * d.horizon


def _audit(s: Settings, d: _Shape, name: str, step: float) -> float:
    play, models = _play(s, d, False, step), len(s.seeds) * len(s.memory.conditions)
    sweep = len(s.tuning_seeds) * len(s.sensitivity.kl_weights) * len(s.memory.conditions)
    rebuild = (
        step
        * s.histories.heldout
        * (s.beliefs.particles * d.horizon / 3 + 300 * s.responses.rollouts)
    )
    return {
        "memory": models * s.memory.depth * play / 2,
        "memory_sensitivity": sweep * s.memory.depth * play / 2,
        "calibration": _oracle(s, d, 0)
        + play * s.calibration.visits / s.evaluation.episodes
        + rebuild / 10,
        "probe": len(s.seeds) * len(s.conditions) * (0.1 + 2e-4 * s.histories.heldout),
        "severity": 6 * len(s.seeds) * (len(s.conditions) + 1) * play,
        "xq": 0.015 * len(s.seeds) * (len(s.conditions) + 2) * (s.xq.samples + 150),
        "reliability": 5
        + 5e-6 * s.model.latent * s.reliability.restarts * s.histories.heldout
        + rebuild,
    }.get(name, 3)

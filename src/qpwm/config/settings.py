"""Every setting, with its type and range. The values and their meaning are in config/config.yaml.

These are plain dataclasses, so that the library needs no validator; `loading` checks them.
"""

import json
from dataclasses import MISSING, asdict, dataclass, field
from typing import Any, ClassVar, Literal

from qpwm.plugins import is_code

REFERENCE_POLICIES = "random", "memoryless", "simulator-cem", "optimal", "solver"
# The transforms of paper/controls.py, and what each changes of what objectives read.
TARGETS = {
    "plain": {"distances", "responses", "beliefs", "replay"},
    "categorical": {"beliefs"},
    "realised": {"beliefs"},
    "family-balanced": {"distances"},
    "probe-removed": {"distances", "responses"},
    "corrupted": {"distances", "responses"},
    "spurious": {"distances"},
    "spurious-equal-energy": {"distances"},
    "square-root": {"distances"},
    "control": {"distances", "responses"},
}


def _within(default: Any = MISSING, **bounds: float) -> Any:
    return field(default=default, metadata=bounds)


class _Strict:
    __pydantic_config__: ClassVar = {
        "extra": "forbid",
        "allow_inf_nan": False,
        "coerce_numbers_to_str": True,
    }


@dataclass(frozen=True)
class TaskSettings(_Strict):
    """A custom task: see docs/your-task.md."""

    source: str
    arguments: dict[str, Any] = field(default_factory=dict)
    horizon: int | None = _within(None, ge=1, le=1000)  # by default the task's own
    episodes: int = _within(5000, ge=1, le=1_000_000)
    test_steps: int = _within(5, ge=1, le=50)
    select: int = _within(0, ge=0, le=100)
    bandwidth: float = _within(0.25, gt=0)
    splits: dict[str, dict[str, Any]] = field(default_factory=dict)
    policy: str | None = None
    tests: Literal["control", "ordinary"] = "control"

    # Stores record it. Raise it when a task is read or tested anew, so that they are made again.
    edition: ClassVar[int] = 2

    def compiled_from(self) -> dict[str, Any]:
        """Without what only later stages read, or a newer key's default: either would rerun all."""
        left_out = "splits", "policy", *["tests"] * (self.tests == "control")
        return {k: v for k, v in asdict(self).items() if k not in left_out}


@dataclass(frozen=True)
class ReplaySettings(_Strict):
    fraction: float = _within(gt=0, le=1)
    random_share: float = _within(ge=0, le=1)
    epsilon: float = _within(ge=0, le=1)


@dataclass(frozen=True)
class HistorySettings(_Strict):
    train: int = _within(ge=2, le=100_000)
    heldout: int = _within(ge=2, le=50_000)  # some audits compare every two


@dataclass(frozen=True)
class FilterSettings(_Strict):
    particles: int = _within(ge=1, le=1_000_000)


@dataclass(frozen=True)
class VaeSettings(_Strict):
    frames: int = _within(ge=2, le=10_000_000)
    epochs: int = _within(ge=1, le=10_000)


@dataclass(frozen=True, kw_only=True)
class ResponseSettings(_Strict):
    rollouts: int = _within(ge=1, le=10_000)
    pseudocount: float = _within(ge=0)
    exact: bool

    @property
    def smoothing(self) -> float:
        return self.pseudocount / self.rollouts


@dataclass(frozen=True)
class PairSettings(_Strict):
    groups: int = _within(ge=1, le=1000)
    heldout: int = _within(ge=1, le=100_000)


@dataclass(frozen=True)
class ModelSettings(_Strict):
    deterministic: int = _within(ge=1, le=8192)
    stochastic: int = _within(ge=1, le=8192)
    hidden: int = _within(ge=1, le=8192)

    @property
    def latent(self) -> int:
        return self.deterministic + self.stochastic


@dataclass(frozen=True, kw_only=True)
class TrainingSettings(_Strict):
    updates: int = _within(ge=1, le=100_000_000)
    batch: int = _within(ge=1, le=10_000)
    auxiliary_batch: int = _within(ge=2, le=4096)
    return_samples: int = _within(ge=1, le=10_000)
    learning_rate: float = _within(gt=0)
    kl_weight: float = _within(ge=0)
    discount: float = _within(gt=0, lt=1)
    snapshots: int = _within(ge=1, le=100)
    precision: Literal["fp32", "tf32"]

    @property
    def snapshot_updates(self) -> list[int]:
        """The evenly spaced updates after which a model is kept for evaluation."""
        return [self.updates * (i + 1) // self.snapshots for i in range(self.snapshots)]


@dataclass(frozen=True)
class PlannerSettings(_Strict):
    horizon: int = _within(ge=1, le=100)
    population: int = _within(ge=1, le=100_000)
    iterations: int = _within(ge=1, le=1000)
    elites: int = _within(ge=1)


@dataclass(frozen=True)
class EvaluationSettings(_Strict):
    curves: Literal["all", "id"]
    episodes: int = _within(ge=1, le=100_000)
    replicates: int = _within(ge=1, le=1_000_000)


@dataclass(frozen=True)
class ComputeSettings(_Strict):
    device: Literal["auto", "cpu", "cuda"]
    stack: int = _within(ge=1, le=100)
    threads: int = _within(ge=1, le=1024)
    checkpoint_seconds: float = _within(ge=0)


@dataclass(frozen=True)
class ClusterSettings(_Strict):
    account: str | None
    partition: str | None
    gpu_partition: str | None
    max_minutes: int = _within(ge=1)


@dataclass(frozen=True)
class Condition(_Strict):
    objective: str | None
    coefficient: float = _within(ge=0)
    backbone: str = "rssm"
    targets: str = "plain"
    sampler: Literal["stratified", "uniform"] = "stratified"
    like: str | None = None  # the condition that this one varies
    selected_as: str | None = None  # the method whose sweep replaces `coefficient`

    def files(self) -> dict[str, str]:
        """Those of its parts that are a user's code."""
        parts = {"objective": self.objective or "", "backbone": self.backbone}
        return {part: source for part, source in parts.items() if is_code(source)}


@dataclass(frozen=True)
class TrainingConfig(_Strict):
    """All that a trained model depends on, apart from its data and seed."""

    condition: Condition
    model: ModelSettings
    training: TrainingSettings


@dataclass(frozen=True)
class QuickstartSettings(_Strict):
    domain: str
    seeds: int = _within(ge=1)


@dataclass(frozen=True)
class SensitivitySettings(_Strict):
    domain: str
    kl_weights: list[float] = _within(min_length=1)


@dataclass(frozen=True, kw_only=True)
class SelectionSettings(_Strict):
    candidates: list[float] = _within(min_length=1)
    domains: list[str] = _within(min_length=1)
    published: dict[str, float]
    defaults: dict[str, float]
    by: Literal["final", "area"] = "final"
    grow: int = _within(0, ge=0, le=10)


@dataclass(frozen=True)
class Comparison(_Strict):
    domains: list[str] = _within(min_length=1)
    conditions: list[str] = _within(min_length=1)


@dataclass(frozen=True)
class CoverageSettings(Comparison):
    longer: int = _within(ge=1, le=100)


@dataclass(frozen=True)
class DoseSettings(Comparison):
    coefficients: list[float] = _within(min_length=1)


@dataclass(frozen=True)
class MemorySettings(_Strict):
    conditions: list[str] = _within(min_length=1)
    depth: int = _within(ge=1, le=40)
    episodes: int = _within(ge=20, le=100_000)


@dataclass(frozen=True)
class CalibrationSettings(_Strict):
    pairs: int = _within(ge=1, le=10_000_000)
    visits: int = _within(ge=1, le=100_000)


@dataclass(frozen=True)
class OracleSettings(_Strict):
    states: int = _within(ge=2)
    masses: int = _within(ge=1, le=10_000)
    returns: int = _within(ge=1, le=10_000)
    iterations: int = _within(ge=1, le=1000)


@dataclass(frozen=True)
class ReliabilitySettings(_Strict):
    restarts: int = _within(ge=1, le=1000)


@dataclass(frozen=True)
class XqSettings(_Strict):
    samples: int = _within(ge=2, le=100_000)


@dataclass(frozen=True, kw_only=True)
class Settings(_Strict):
    preset: str
    results: str = _within(min_length=1)
    domains: list[str] = _within(min_length=1)
    tasks: dict[str, TaskSettings]
    conditions: list[str] = _within(min_length=1)
    coefficients: Literal["selected", "published"]
    extras: bool
    include: list[str]
    seeds: list[int] = _within(min_length=1)
    tuning_seeds: list[int] = _within(min_length=1)
    data_seed: int = _within(ge=0)
    replay: ReplaySettings
    histories: HistorySettings
    beliefs: FilterSettings
    vae: VaeSettings
    responses: ResponseSettings
    shards: int = _within(ge=1, le=1000)
    pairs: PairSettings
    model: ModelSettings
    training: TrainingSettings
    planner: PlannerSettings
    evaluation: EvaluationSettings
    compute: ComputeSettings
    cluster: ClusterSettings
    quickstart: QuickstartSettings
    sensitivity: SensitivitySettings
    selection: SelectionSettings
    controls: Comparison
    architecture: Comparison
    coverage: CoverageSettings
    alternatives: Comparison
    aligned_controls: Comparison
    better_tests: Comparison
    encoders: Comparison
    dose_response: DoseSettings
    memory: MemorySettings
    calibration: CalibrationSettings
    oracle: OracleSettings
    reliability: ReliabilitySettings
    xq: XqSettings
    definitions: dict[str, Condition]

    def recorded(self) -> dict[str, Any]:
        """Without the folder and the cluster's account: a run's record may be passed on."""
        return {k: v for k, v in asdict(self).items() if k not in ("results", "cluster")}


def as_json(section: Any) -> str:
    return json.dumps(asdict(section))

"""Every setting, with its type and range. The values and their meaning are in config/config.yaml.

These are plain dataclasses, so that training needs no pydantic; `loading` checks them.
"""

import json
from dataclasses import asdict, dataclass, fields, is_dataclass
from typing import Any, Literal

from qpwm.plugins import is_code
from qpwm.tasks.settings import (
    HistorySettings,
    OracleSettings,
    ReplaySettings,
    ResponseSettings,
    Strict,
    TaskSettings,
    within,
)

REFERENCE_POLICIES = "random", "memoryless", "simulator-cem", "optimal", "solver"
# Each transform in controls/transforms.py, and the inputs of objectives that it changes.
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
# The benchmark on RecurrentPPO has these tasks and methods, which recurrent/ defines.
AgentTask = Literal[
    "repeat-previous", "count-recall", "autoencode", "corridor", "minigrid-memory", "minesweeper"
]
AgentMethod = Literal["plain", "response", "shuffled", "reward", "next-observation", "stress"]


@dataclass(frozen=True)
class FilterSettings(Strict):
    """The size of the particle filter that gives beliefs where no exact filter does."""

    particles: int = within(ge=1, le=1_000_000)


@dataclass(frozen=True)
class VaeSettings(Strict):
    """How to train the autoencoder that gives the filter its likelihood of an image."""

    frames: int = within(ge=2, le=10_000_000)
    epochs: int = within(ge=1, le=10_000)


@dataclass(frozen=True)
class PairSettings(Strict):
    """How pairs of histories are drawn: by groups for training, and held out for IQD."""

    groups: int = within(ge=1, le=1000)
    heldout: int = within(ge=1, le=100_000)


@dataclass(frozen=True)
class ModelSettings(Strict):
    """The sizes of a world model's state and layers."""

    deterministic: int = within(ge=1, le=8192)
    stochastic: int = within(ge=1, le=8192)
    hidden: int = within(ge=1, le=8192)

    @property
    def latent(self) -> int:
        """The size of the whole latent: the deterministic state and the stochastic one."""
        return self.deterministic + self.stochastic


@dataclass(frozen=True, kw_only=True)
class TrainingSettings(Strict):
    """How a world model is trained."""

    updates: int = within(ge=1, le=100_000_000)
    batch: int = within(ge=1, le=10_000)
    auxiliary_batch: int = within(ge=2, le=4096)
    return_samples: int = within(ge=1, le=10_000)
    learning_rate: float = within(gt=0)
    kl_weight: float = within(ge=0)
    discount: float = within(gt=0, lt=1)
    snapshots: int | list[int]
    precision: Literal["fp32", "tf32"]

    @property
    def snapshot_updates(self) -> list[int]:
        """The updates after which a model is kept for evaluation. The last is always one."""
        if isinstance(self.snapshots, list):
            return sorted({min(update, self.updates) for update in [*self.snapshots, self.updates]})
        return [self.updates * (i + 1) // self.snapshots for i in range(self.snapshots)]


@dataclass(frozen=True)
class PlannerSettings(Strict):
    """The size of the cross-entropy search by which a model plans."""

    horizon: int = within(ge=1, le=100)
    population: int = within(ge=1, le=100_000)
    iterations: int = within(ge=1, le=1000)
    elites: int = within(ge=1)


@dataclass(frozen=True)
class EvaluationSettings(Strict):
    """How trained models are played and their scores bootstrapped."""

    curves: Literal["all", "id"]
    episodes: int = within(ge=1, le=100_000)
    replicates: int = within(ge=1, le=1_000_000)


@dataclass(frozen=True)
class ComputeSettings(Strict):
    """How jobs use the machine. A change here reruns nothing that is finished."""

    device: Literal["auto", "cpu", "cuda"]
    stack: int = within(ge=1, le=100)
    threads: int = within(ge=1, le=1024)
    checkpoint_seconds: float = within(ge=0)


@dataclass(frozen=True)
class ClusterSettings(Strict):
    """Where on a SLURM cluster jobs run, and for how long at most."""

    account: str | None
    partition: str | None
    gpu_partition: str | None
    max_minutes: int = within(ge=1)


@dataclass(frozen=True)
class Condition(Strict):
    """One method or control to train: a backbone, an auxiliary objective and its inputs."""

    objective: str | None
    coefficient: float = within(ge=0)
    backbone: str = "rssm"
    targets: str = "plain"
    sampler: Literal["stratified", "uniform"] = "stratified"
    like: str | None = None  # the condition that this one varies
    selected_as: str | None = None  # the method whose sweep replaces `coefficient`

    def files(self) -> dict[str, str]:
        """Return the `file.py:Name` of the objective and the backbone, if they are a user's."""
        parts = {"objective": self.objective or "", "backbone": self.backbone}
        return {part: source for part, source in parts.items() if is_code(source)}


@dataclass(frozen=True)
class TrainingConfig(Strict):
    """All that a trained model depends on, apart from its data and seed."""

    condition: Condition
    model: ModelSettings
    training: TrainingSettings


@dataclass(frozen=True)
class QuickstartSettings(Strict):
    """The one task and the few seeds that the `quickstart` target trains on."""

    domain: str
    seeds: int = within(ge=1)


@dataclass(frozen=True)
class SensitivitySettings(Strict):
    """The task and the weights of the KL term that the sensitivity check compares."""

    domain: str
    kl_weights: list[float] = within(min_length=1)


@dataclass(frozen=True, kw_only=True)
class SelectionSettings(Strict):
    """The sweep that selects each method's coefficient, and the values used without it."""

    candidates: list[float] = within(min_length=1)
    domains: list[str] = within(min_length=1)
    published: dict[str, float]
    defaults: dict[str, float]
    by: Literal["final", "area"] = "final"
    grow: int = within(0, ge=0, le=10)


@dataclass(frozen=True)
class Comparison(Strict):
    """A table that compares conditions, each trained on each of these domains."""

    domains: list[str] = within(min_length=1)
    conditions: list[str] = within(min_length=1)


@dataclass(frozen=True)
class CoverageSettings(Comparison):
    """The comparison on tasks with many goals, which train for `longer` times as long."""

    longer: int = within(ge=1, le=100)


@dataclass(frozen=True)
class DoseSettings(Comparison):
    """The comparison that trains each condition at each of several coefficients."""

    coefficients: list[float] = within(min_length=1)


@dataclass(frozen=True)
class MemorySettings(Strict):
    """The audit of what a linear read-out finds of the past in a latent."""

    conditions: list[str] = within(min_length=1)
    depth: int = within(ge=1, le=40)
    episodes: int = within(ge=20, le=100_000)


@dataclass(frozen=True)
class CalibrationSettings(Strict):
    """The sample sizes of the audit that compares test distances with gaps in value."""

    pairs: int = within(ge=1, le=10_000_000)
    visits: int = within(ge=1, le=100_000)


@dataclass(frozen=True)
class ReliabilitySettings(Strict):
    """The restarts of the embedding (SMACOF) that the reliability audit fits."""

    restarts: int = within(ge=1, le=1000)


@dataclass(frozen=True)
class XqSettings(Strict):
    """How many histories lie behind each prediction whose explanation is scored."""

    samples: int = within(ge=2, le=100_000)


@dataclass(frozen=True, kw_only=True)
class AgentSettings(Strict):
    """The runs of the benchmark on RecurrentPPO, and those that it is tuned on."""

    tasks: list[AgentTask] = within(min_length=1)
    methods: list[AgentMethod] = within(min_length=1)
    stress_tasks: list[AgentTask]
    steps: dict[AgentTask, int]
    seeds: list[int] = within(min_length=1)
    rival_seeds: dict[AgentTask, int]
    tuning_seeds: list[int] = within(min_length=1)
    tuning_share: float = within(gt=0, le=1)
    candidates: list[list[float]] = within(min_length=1)


@dataclass(frozen=True, kw_only=True)
class Settings(Strict):
    """All the settings of a study, as `load_settings` returns them."""

    preset: str
    results: str = within(min_length=1)
    domains: list[str] = within(min_length=1)
    tasks: dict[str, TaskSettings]
    conditions: list[str] = within(min_length=1)
    coefficients: Literal["selected", "published"]
    extras: bool
    include: list[str]
    exclude: list[str]
    seeds: list[int] = within(min_length=1)
    tuning_seeds: list[int] = within(min_length=1)
    data_seed: int = within(ge=0)
    replay: ReplaySettings
    histories: HistorySettings
    beliefs: FilterSettings
    vae: VaeSettings
    responses: ResponseSettings
    shards: int = within(ge=1, le=1000)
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
    agents: AgentSettings
    definitions: dict[str, Condition]

    def recorded(self) -> dict[str, Any]:
        """Return the settings as a run records them, in a dict.

        The folder and the cluster's settings are left out, since a record may be passed on.
        """
        return {k: v for k, v in asdict(self).items() if k not in ("results", "cluster")}


# The class of each section of the settings, by its key.
SECTIONS: dict[str, Any] = {f.name: f.type for f in fields(Settings) if is_dataclass(f.type)}


def as_json(section: Any) -> str:
    """Write a section of the settings as JSON, for `parse_section` in a stage's script."""
    return json.dumps(asdict(section))

"""The settings of a task and of its data, with their types and ranges. The study has the rest."""

from dataclasses import MISSING, asdict, dataclass, field
from typing import Any, ClassVar, Literal


def within(default: Any = MISSING, **bounds: float) -> Any:
    return field(default=default, metadata=bounds)


class Strict:
    __pydantic_config__: ClassVar = {
        "extra": "forbid",
        "allow_inf_nan": False,
        "coerce_numbers_to_str": True,
    }


@dataclass(frozen=True)
class TaskSettings(Strict):
    """A custom task: see docs/your-task.md."""

    source: str
    arguments: dict[str, Any] = field(default_factory=dict)
    horizon: int | None = within(None, ge=1, le=1000)  # by default the task's own
    episodes: int = within(5000, ge=1, le=1_000_000)
    test_steps: int = within(5, ge=1, le=50)
    select: int = within(0, ge=0, le=100)
    bandwidth: float = within(0.25, gt=0)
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
class ReplaySettings(Strict):
    fraction: float = within(gt=0, le=1)
    random_share: float = within(ge=0, le=1)
    epsilon: float = within(ge=0, le=1)


@dataclass(frozen=True)
class HistorySettings(Strict):
    train: int = within(ge=2, le=100_000)
    heldout: int = within(ge=2, le=50_000)  # some audits compare every two


@dataclass(frozen=True, kw_only=True)
class ResponseSettings(Strict):
    rollouts: int = within(ge=1, le=10_000)
    pseudocount: float = within(ge=0)
    exact: bool

    @property
    def smoothing(self) -> float:
        return self.pseudocount / self.rollouts


@dataclass(frozen=True)
class OracleSettings(Strict):
    states: int = within(ge=2)
    masses: int = within(ge=1, le=10_000)
    returns: int = within(ge=1, le=10_000)
    iterations: int = within(ge=1, le=1000)

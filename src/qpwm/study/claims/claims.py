"""What the paper claims, as rows of our tables. The figures are in config/published.csv."""

from typing import Literal, NamedTuple

from qpwm.study.config.suite import INFORMED, SUITE, WITH_ORACLE
from qpwm.study.reports.variants import CORRUPTIONS

# How much worse than the published level ours may be, where there is no trivial predictor.
_HIGH, _LOW, _MISSES, _POINTS, _SLOPE = -0.05, 0.05, 0.02, -5, 0.25
_SPLITS = "id", "shift"
_ALIGNED = {"qp": ("qp", "base"), "tdmpc": ("tdmpc-qp", "tdmpc-value")}


class Key(NamedTuple):
    quantity: str
    domain: str
    condition: str = ""
    split: str = ""


class Claim(NamedTuple):
    text: str
    key: Key
    kind: Literal["difference", "level", "relative level"] = "difference"
    allowance: float = 0
    aligned: tuple[str, ...] = ()  # a condition that has to be aligned, and its plain model
    oracle: bool = False  # it rests on Q*
    judged_on: str = ""  # our quantity, if it is not the paper's


class Topic(NamedTuple):
    title: str
    table: str  # that holds our figures
    about: str
    claims: list[Claim]
    has_models: bool = True


def _ahead(text: str, domain: str, first: str, second: str, split: str) -> Claim:
    key = Key("contrast_points", domain, f"{first}-minus-{second}", split)
    return Claim(text, key, aligned=_ALIGNED[first.partition("-")[0]])


def _level(text: str, allowance: float, *key: str) -> Claim:
    return Claim(text, Key(*key), "level", allowance)


def _fades(text: str, quantity: str) -> Claim:
    return Claim(text, Key(quantity, "gridworld", "base", "depth-20-minus-depth-1"))


def _at_depth_20(text: str, allowance: float, quantity: str, condition: str) -> Claim:
    claim = _level(text, allowance, quantity, "gridworld", condition, "depth-20")
    return claim._replace(aligned=() if quantity == "iqd" else _ALIGNED.get(condition, ()))


TOPICS = [
    Topic(
        "QP plans best over the suite",
        "main",
        "Points of success, as an equal-weight mean over the six tasks.",
        [
            _ahead(f"QP is ahead of {name} on {split}", "suite", "qp", rival, split)
            for split in _SPLITS
            for rival, name in INFORMED.items()
        ],
    ),
    Topic(
        "MD decodes the metric, and its own geometry stays distorted",
        "target_fit",
        "On GridWorld's held-out pairs. An RMSE depends on the spread of the distances, so read it "
        "beside the table's constant guess.",
        [
            _level("MD's decoded distance has a high rho", _HIGH, "decode_rho", "gridworld", "md"),
            _level("MD's decoded distance has a low RMSE", _LOW, "decode_rmse", "gridworld", "md"),
            Claim("MD's IQD is above QP's", Key("iqd_difference", "gridworld", "md-minus-qp")),
            _level("QP's IQD is low", _LOW, "iqd", "gridworld", "qp"),
        ],
    ),
    Topic(
        "Prediction stays accurate while memory fades",
        "memory",
        "In GridWorld, after 20 imagined steps; a change is from the first step. IQD can also rise "
        "because the agent has moved by then, with the goal still remembered.",
        [
            _at_depth_20("base predicts observations well", _LOW, "observation_mse", "base"),
            _level(
                "base has the goal at first",
                _HIGH,
                "goal_probe_accuracy",
                "gridworld",
                "base",
                "depth-1",
            ),
            _fades("base's goal recovery falls", "goal_probe_accuracy"),
            _fades("base's IQD rises", "iqd"),
            _fades("base's terminal-choice error rises", "terminal_choice_error"),
            _at_depth_20("QP's goal recovery stays high", _HIGH, "goal_probe_accuracy", "qp"),
            _at_depth_20("QP's IQD stays low", _LOW, "iqd", "qp"),
            _at_depth_20("QP's choice error stays low", _LOW, "terminal_choice_error", "qp"),
        ],
    ),
    Topic(
        "QP is ahead on every task",
        "main",
        "Points of success on each task's held-out shift.",
        [
            _ahead(f"{domain}: QP is ahead of {name}", domain, "qp", rival, "shift")
            for domain in SUITE
            for rival, name in INFORMED.items()
        ],
    ),
    Topic(
        "The controls fall in order",
        "controls",
        "Points of success in GridWorld. A change costs little if it loses at most 5 points more "
        "than in the paper. So does any change to a loss that has no effect, which is why QP has "
        "to be aligned.",
        [
            _ahead(f"{first} is ahead of {second} on {split}", "gridworld", first, second, split)
            for split in _SPLITS
            for first, second in CORRUPTIONS
        ]
        + [
            _level(
                f"{control} costs little on {split}",
                _POINTS,
                *("contrast_points", "gridworld", f"{control}-minus-{method}", split),
            )._replace(aligned=_ALIGNED.get(method, ()))
            for split in _SPLITS
            for control, method in {
                "qp-family-balanced": "qp",
                "qp-uniform-pairs": "qp",
                "bds-categorical": "bds",
            }.items()
        ],
    ),
    Topic(
        "The tests are calibrated against optimal values",
        "calibration",
        "On uniform pairs and raw Q*. These depend on a task's layout and rewards, which the paper "
        "does not give. CartPole's oracle is a Monte Carlo fit: see its residual in the table.",
        [
            Claim(f"{d}: misses are rare", key, "level", _MISSES, oracle=True)
            for d in WITH_ORACLE
            for key in [Key("miss_rate", d, "uniform")]
        ]
        + [
            Claim(f"{d}: the slope is small", key, "relative level", _SLOPE, oracle=True)
            for d in WITH_ORACLE
            for key in [Key("calibration_slope_p95", d, "uniform")]
        ],
        has_models=False,
    ),
    Topic(
        "The test metric is reliable",
        "reliability",
        "On held-out pairs. Our histories share their random numbers, which raises each r.",
        [
            _level(f"{domain}: {text}", allowance, quantity, domain)
            for text, allowance, quantity, domains in [
                (
                    "particles give the exact distances, r",
                    _HIGH,
                    "particle_vs_exact_r",
                    WITH_ORACLE[:2],
                ),
                (
                    "particles give the exact belief, KL",
                    _LOW,
                    "particle_vs_exact_kl",
                    WITH_ORACLE[:2],
                ),
                ("two builds agree, r", _HIGH, "split_half_r", ("visual-gridworld", "miniworld")),
                (
                    "it embeds with low stress",
                    _LOW,
                    "smacof_stress",
                    ("gridworld", "visual-gridworld"),
                ),
            ]
            for domain in domains
        ],
        has_models=False,
    ),
    Topic(
        "IQD goes with planning error",
        "association",
        "Spearman's rho, judged as a difference from 0. Ours ranks the models within each task, "
        "since tasks differ in IQD's chance level.",
        [
            Claim(
                text,
                Key("iqd_error_rho", "suite", subset),
                oracle=subset == "high-value-range",
                judged_on="iqd_error_rho_within_tasks",
            )
            for subset, text in {
                "all-models": "Over all models",
                "within-cell-non-qp": "Within each task and method, without QP",
                "high-value-range": "On histories where actions matter most",
            }.items()
        ],
    ),
    Topic(
        "The order holds without a decoder",
        "architecture",
        "The TD-MPC-style model in MiniGrid: points of success, and IQD.",
        [
            claim
            for other, name in {"tdmpc-rnc": "RNC", "tdmpc-value": "value-only"}.items()
            for claim in (
                *(
                    _ahead(f"QP is ahead of {name} on {s}", "minigrid", "tdmpc-qp", other, s)
                    for s in _SPLITS
                ),
                Claim(
                    f"QP's IQD minus that of {name} is negative",
                    Key("iqd_difference", "minigrid", f"tdmpc-qp-minus-{other}"),
                ),
            )
        ],
    ),
]

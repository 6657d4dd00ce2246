"""What the paper claims, as rows of our tables. The figures are in config/published.csv."""

from itertools import pairwise
from typing import Literal, NamedTuple

from qpwm.study.config.suite import INFORMED, SUITE, WITH_ORACLE
from qpwm.study.reports.methods import METHOD_KEY
from qpwm.study.reports.table import contrast_label

# How much worse than the published level ours may be, where there is no trivial predictor.
_HIGH, _LOW, _MISSES, _POINTS, _SLOPE = -0.05, 0.05, 0.02, -5, 0.25
_SPLITS = "id", "shift"
_RIVALS = {rival: METHOD_KEY[rival].name for rival in INFORMED}
_QP_ALIGNS, _TDMPC_ALIGNS = ("qp", "base"), ("tdmpc-qp", "tdmpc-value")
# Section 7.3's order, from QP down to shuffled targets: each step of it, and its two ends.
_ORDER = "qp", "qp-spurious-equal-energy", "qp-probe-removed", "qp-shuffled"
CORRUPTIONS = [*pairwise(_ORDER), (_ORDER[0], _ORDER[-1])]


class Key(NamedTuple):
    """What identifies a figure, in our tables and in config/published.csv."""

    quantity: str
    domain: str
    condition: str = ""
    split: str = ""


class Claim(NamedTuple):
    """One figure of the paper, and what is needed to judge ours against it."""

    text: str
    key: Key
    kind: Literal["difference", "level", "relative level"] = "difference"
    allowance: float = 0  # how much worse our level may be; negative where lower is worse
    conditions: tuple[str, ...] = ()  # the two that it subtracts, if it compares conditions
    splits: tuple[str, ...] = ()  # the two that it subtracts, if it compares splits
    aligned: tuple[str, ...] = ()  # a condition that has to be aligned, and its plain model
    oracle: bool = False  # it rests on Q*
    judged_on: str = ""  # our quantity, if it is not the paper's


class Topic(NamedTuple):
    """One of the paper's findings, with the claims that make it up."""

    title: str
    table: str  # that holds our figures
    about: str
    claims: list[Claim]
    has_models: bool = True


def _contrast(text: str, quantity: str, domain: str, first: str, second: str, split: str) -> Claim:
    """State a claim about one condition minus another."""
    key = Key(quantity, domain, contrast_label(first, second), split)
    return Claim(text, key, conditions=(first, second))


def _ahead(
    text: str,
    domain: str,
    first: str,
    second: str,
    split: str,
    aligned: tuple[str, ...] = _QP_ALIGNS,
) -> Claim:
    """Claim that one condition succeeds more than another, because QP aligns the latent."""
    claim = _contrast(text, "contrast_points", domain, first, second, split)
    return claim._replace(aligned=aligned)


def _costs_little(control: str, method: str, split: str) -> Claim:
    """Claim that a control loses little of its method's success in GridWorld."""
    text, aligned = f"{control} costs little on {split}", _QP_ALIGNS if method == "qp" else ()
    claim = _ahead(text, "gridworld", control, method, split, aligned)
    return claim._replace(kind="level", allowance=_POINTS)


def _level(text: str, allowance: float, *key: str) -> Claim:
    """Claim that the figure under a key is as good as the paper's, within an allowance."""
    return Claim(text, Key(*key), "level", allowance)


def _fades(text: str, quantity: str) -> Claim:
    """Claim that a measure of the plain model's memory changes between depths 1 and 20."""
    depths = "depth-20", "depth-1"
    return Claim(text, Key(quantity, "gridworld", "base", contrast_label(*depths)), splits=depths)


def _at_depth_20(text: str, allowance: float, quantity: str, condition: str) -> Claim:
    """Claim a GridWorld figure after 20 imagined steps.

    QP's claims, except that of its IQD, also require QP to be aligned.
    """
    claim = _level(text, allowance, quantity, "gridworld", condition, "depth-20")
    return claim._replace(aligned=_QP_ALIGNS) if condition == "qp" and quantity != "iqd" else claim


def _without_a_decoder(rival: str, name: str) -> list[Claim]:
    """Claim that QP beats a rival on the decoder-free model, in success and in IQD."""
    sides = "minigrid", "tdmpc-qp", rival
    ahead = [
        _ahead(f"QP is ahead of {name} on {split}", *sides, split, _TDMPC_ALIGNS)
        for split in _SPLITS
    ]
    closer = _contrast(f"QP's IQD minus that of {name} is negative", "iqd_difference", *sides, "")
    return [*ahead, closer]


TOPICS = [
    Topic(
        "QP plans best over the suite",
        "main",
        "Points of success, as an equal-weight mean over the six tasks.",
        [
            _ahead(f"QP is ahead of {name} on {split}", "suite", "qp", rival, split)
            for split in _SPLITS
            for rival, name in _RIVALS.items()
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
            _contrast("MD's IQD is above QP's", "iqd_difference", "gridworld", "md", "qp", ""),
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
            for rival, name in _RIVALS.items()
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
            _costs_little(control, method, split)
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
            Claim(f"{domain}: misses are rare", key, "level", _MISSES, oracle=True)
            for domain in WITH_ORACLE
            for key in [Key("miss_rate", domain, "uniform")]
        ]
        + [
            Claim(f"{domain}: the slope is small", key, "relative level", _SLOPE, oracle=True)
            for domain in WITH_ORACLE
            for key in [Key("calibration_slope_p95", domain, "uniform")]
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
            *_without_a_decoder("tdmpc-rnc", METHOD_KEY["rnc"].name),
            *_without_a_decoder("tdmpc-value", "value-only"),
        ],
    ),
]

"""The `paper` preset, and the constants behind it, against each number that the paper states.

The sizes of the heads are held in test_objectives.py.
"""

from dataclasses import astuple

import pandas as pd
import pytest

from qpwm.losses import quotient
from qpwm.metrics import calibration
from qpwm.study.agent.models.vae import CODE_SIZE
from qpwm.study.agent.objectives import objective, rnc, tr
from qpwm.study.config.loading import FOLDER, load_settings
from qpwm.study.config.suite import SUITE
from qpwm.study.controls import spurious
from qpwm.study.controls.transforms import CORRUPTED_SHARE
from qpwm.study.reports.registry import AUDITS, REPORTS
from qpwm.study.workflow.targets import audited_runs, in_all
from qpwm.tasks.continuous import oracle as monte_carlo_oracle
from qpwm.tasks.finite import oracle
from qpwm.tasks.finite.particles import CODE_SIGMA
from qpwm.tasks.values import DISCOUNT
from tests.conftest import task_of

s, mc = load_settings({"preset": "paper"}), monte_carlo_oracle
STATED = {
    "6: terminal seeds": (s.seeds, list(range(10, 20))),
    "6: tuning seeds": (s.tuning_seeds, list(range(5))),
    "6: domains": ((s.domains, s.selection.domains), (list(SUITE), list(SUITE))),
    "6: candidates": ((s.coefficients, s.selection.candidates), ("selected", [0.1, 0.5, 1, 2, 5])),
    "6: selected": (s.selection.published, {"tr": 0.5, "md": 1, "bds": 0.5, "qp": 1}),
    "6: episodes, replicates": ((s.evaluation.episodes, s.evaluation.replicates), (100, 10_000)),
    "6: IQD pairs": (s.pairs.heldout, 2000),
    "B: all of the episodes": (s.replay.fraction, 1),
    "D: particles, sigma, code": ((s.beliefs.particles, CODE_SIGMA, CODE_SIZE), (1000, 0.1, 32)),
    "D: VAE frames, epochs": (astuple(s.vae), (100_000, 10)),
    "D: SMACOF": (AUDITS["reliability"].arguments(s)[1:], [256, 20]),
    "E.1: exact oracle": ((DISCOUNT, oracle.TOLERANCE), (0.99, 1e-6)),
    "E.1: states, masses, returns": (astuple(s.oracle)[:3], (500, 100, 30)),
    "E.1: support, ridge": ((mc.SUPPORT, mc.RIDGE), ((0.5, 1.5), 0.1)),
    "E.1: annealing": ((mc.EPSILON, mc.ANNEALING, mc.TOLERANCE), (0.1, 20, 1e-4)),
    "E.1: pairs, TR's episodes": (astuple(s.calibration), (50_000, 500)),
    "E.1: TR's seed": (
        [run.seed for run in audited_runs(s, "visited_calibration", "keybox")],
        [10],
    ),
    "E.1: delta T": (calibration.TEST_THRESHOLDS, (0.02, 0.05, 0.1, 0.2, 0.3)),
    "E.1: delta Q": (calibration.VALUE_THRESHOLDS, (0.1, 0.2, 0.5, 1)),
    "E.1: primary": (calibration.PRIMARY, (0.1, 0.2)),
    "E.1: bins, percentile": ((calibration.BINS, calibration.QUANTILE), (100, 0.95)),
    "E.2: coordinates": ((spurious.KEPT, spurious.CANDIDATES), (500, 5000)),
    "E.2: thresholds": ((spurious.MAX_VALUE_RHO, spurious.MIN_TAG_RHO), (0.05, 0.3)),
    "F: profiles": (
        (s.histories.train, s.responses.rollouts, s.responses.exact),
        (10_000, 100, False),
    ),
    "F: batches, groups": (
        (s.training.batch, s.training.auxiliary_batch, s.pairs.groups),
        (50, 256, 20),
    ),
    "F: scale": ((quotient.SCALE_DECAY, quotient.SCALE_RANGE), (0.99, (0.1, 10))),
    "F: latent": ((s.model.deterministic, s.model.stochastic), (200, 56)),
    "F: Adam, updates": ((s.training.learning_rate, s.training.updates), (3e-4, 200_000)),
    "F: discount": (s.training.discount, 0.99),
    "F: CEM": (astuple(s.planner), (10, 200, 10, 20)),
    "F: RNC": (
        (rnc.NEIGHBOURHOOD, rnc.TEMPERATURE, s.definitions["rnc"].selected_as),
        (0.2, 0.1, None),
    ),
    "G: TR": ((s.training.return_samples, tr.SORT_STRENGTH, tr.GUMBEL_TEMPERATURE), (1000, 1, 0.5)),
    "G: heads": ((objective.HEAD_WIDTH, objective.MIXTURE_COMPONENTS), (128, 5)),
    "G: memory depth": (s.memory.depth, 20),
    "G: corruption": (CORRUPTED_SHARE, 0.2),
}


@pytest.mark.parametrize("where", STATED)
def test_a_stated_number(where):
    ours, theirs = STATED[where]
    assert ours == theirs


@pytest.mark.parametrize(
    ("name", "stated"),
    {
        "gridworld": (50, 5, 20_000, 2000),
        "keybox": (50, 4, 20_000, 2000),
        "cartpole": (200, 2, 10_000, 1000),
        "visual-gridworld": (50, 5, 20_000, 2000),
        "miniworld": (100, 4, 10_000, 1000),
        "minigrid": (100, 3, 10_000, 1000),
    }.items(),
)
def test_the_table_of_appendix_b(name, stated):
    task = task_of(name)
    sizes = (
        task.simulator.horizon,
        task.simulator.n_actions,
        task.train_episodes,
        task.validation_episodes,
    )
    assert sizes == stated and task.tests.weights.tolist() == [0.01] * 100


def test_every_condition_with_a_published_success_is_trained_on_its_domain():
    stated = pd.read_csv(FOLDER / "published.csv").query("quantity == 'success'")
    trained = {
        (run.domain, run.condition)
        for name in set(in_all(s)) & set(REPORTS)
        for run in REPORTS[name].needs(s).runs
    }
    assert set(zip(stated["domain"], stated["condition"], strict=True)) <= trained


def test_the_extras_are_outside_the_default_run():
    left_out = {"table_alternatives", "table_memory_suite", "figure_memory_suite"}
    left_out |= {"table_severity", "figure_severity", "table_probe", "figure_probe"}
    left_out |= {"table_dose_response", "figure_dose_response", "table_control_tests"}
    left_out |= {"table_aligned_controls", "table_better_tests", "table_encoders"}
    left_out |= {"table_agents", "figure_agents"}
    assert set(REPORTS) - set(in_all(s)) == left_out
    assert set(REPORTS) <= set(in_all(load_settings({"preset": "smoke"})))

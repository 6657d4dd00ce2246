"""Target fit, reliability, spurious coordinates and association: known answers, and failures."""

import numpy as np
import pytest
import torch
from scipy.spatial.distance import pdist, squareform
from scipy.stats import pearsonr, rankdata, spearmanr
from sklearn.manifold import smacof as plain_smacof

from qpwm import QpwmError
from qpwm.metrics.correlation import association
from qpwm.metrics.selection import best_candidate
from qpwm.study.controls import spurious
from qpwm.study.reports.tables import reliability, target_fit
from qpwm.tasks.distributions import Categoricals
from qpwm.tasks.responses.pairing import heldout_pairs
from qpwm.tasks.responses.pairs import HeldoutPairs
from qpwm.tasks.responses.profiles import Profiles
from qpwm.tasks.settings import ResponseSettings


def rollouts(count):
    return ResponseSettings(rollouts=count, pseudocount=0, exact=False)


@pytest.fixture(scope="module")
def pairs(data):
    return heldout_pairs(data.supervision.profiles, 1000, key=0)


def test_the_best_coefficient_wins_and_a_tie_goes_to_the_smallest():
    assert best_candidate({5: 0.7, 0.1: 0.6, 1: 0.5}) == 5
    assert best_candidate({5: 0.1 + 0.2, 0.5: 0.3, 0.1: 0.2}) == 0.5


def test_a_perfect_tr_head_has_no_error_and_a_blind_one_has_the_known_one(
    make_trainer, data, pairs
):
    objective, responses = make_trainer("tr").learner.objective, data.supervision.profiles.targets()
    objective.head, logits = torch.nn.Identity(), objective.responses.log().flatten(1)
    assert target_fit.head_fit(objective, logits, pairs)["response_tv"] == pytest.approx(
        0, abs=1e-6
    )
    blind = target_fit.head_fit(objective, 0 * logits, pairs)["response_tv"]
    assert (
        blind == pytest.approx(np.abs(responses - 0.25).sum(2).mean() / 2, rel=1e-4) and blind > 0.2
    )


def test_a_decoder_is_scored_on_the_given_pairs(make_trainer):
    md = make_trainer("md").learner.objective.requires_grad_(False)
    for weight in md.parameters():
        weight.zero_()
    md.first.weight[0, 32, 0] = md.rest[0].weight[0, 0, 0] = md.rest[1].weight[0, 0, 0] = 1
    latents, rows = (
        torch.tensor([0.0, 1, 3, 7])[:, None].expand(4, 16),
        np.array([[0, 1], [1, 2], [3, 2]]),
    )
    exact = target_fit.head_fit(md, latents, HeldoutPairs(rows, np.array([1.0, 2, 4])))
    assert exact == pytest.approx({"decode_rmse": 0, "decode_rho": 1})
    backwards = target_fit.head_fit(md, latents, HeldoutPairs(rows, np.array([4.0, 2, 1])))
    assert backwards == pytest.approx({"decode_rmse": 6**0.5, "decode_rho": -1})


def test_a_bds_head_that_ignores_the_history_scores_as_the_prior(make_trainer, data, pairs):
    bds, targets = make_trainer("bds").learner.objective, data.supervision
    values, prior = targets.belief_target.values.astype(float), targets.beliefs.mean(0)
    covariance = np.cov(values.T, aweights=prior, ddof=0)
    scales = covariance.diagonal() ** 0.5
    raw = *np.log(np.expm1(scales - 0.1)), np.arctanh(covariance[0, 1] / scales.prod() / 0.99)
    bds.head, outputs = (
        torch.nn.Identity(),
        torch.tensor([*prior @ values, *raw]).float().repeat(300, 1),
    )
    entropy = np.log(2 * np.pi * np.e) + np.log(np.linalg.det(covariance)) / 2
    assert target_fit.prior_nll(targets.belief_target, targets.beliefs) == pytest.approx(entropy)
    assert target_fit.head_fit(bds, outputs, pairs)["posterior_nll"] == pytest.approx(
        entropy, rel=1e-4
    )
    outputs[:, :2] = torch.tensor(targets.beliefs @ values)
    assert target_fit.head_fit(bds, outputs, pairs)["posterior_nll"] < entropy - 0.5


def test_split_half_tv_is_sampling_noise_alone(task, data):
    few, many = (target_fit.split_half_tv(task, data.posteriors, rollouts(n), 0) for n in (20, 320))
    assert few / many == pytest.approx(4, rel=0.25)
    certain = Categoricals(data.posteriors.values[:, :1], np.ones((300, 1)))
    assert target_fit.split_half_tv(task, certain, rollouts(20), 0) == 0


def test_many_particles_agree_with_exact_inference_and_a_blind_filter_does_not(task, data, pairs):
    given = task, data.supervision.histories, pairs
    r, fresh = reliability.replication(*given, None, 1000, rollouts(100), key=0)
    assert r > 0.99 and reliability.mean_kl(fresh, data.posteriors) < 0.01
    cue_lost = task.simulator.observations[:, :2]  # codes that hold the position alone
    r, fresh = reliability.replication(*given, cue_lost, 1000, rollouts(100), key=0)
    assert r < 0.5 and reliability.mean_kl(fresh, data.posteriors) == np.inf


def test_kl_by_hand():
    exact = Categoricals.of([{0: 0.5, 1: 0.5}, {2: 1.0}])
    assert reliability.mean_kl(Categoricals.of([{1: 1.0}, {2: 1.0}]), exact) == pytest.approx(
        np.log(2) / 2
    )


def test_smacof_on_distinct_rows_is_scikit_learns_on_all_of_them(monkeypatch):
    rng, counts = np.random.default_rng(0), np.array([3, 1, 4, 1, 2, 2])
    distances, start = squareform(pdist(rng.random((6, 9)), "cityblock")), rng.normal(size=(6, 3))
    every = np.repeat(range(6), counts)
    monkeypatch.setattr(reliability, "_ITERATIONS", 5)
    theirs, _ = plain_smacof(
        distances[np.ix_(every, every)], init=start[every], n_init=1, max_iter=5, eps=0
    )
    assert reliability.smacof(distances, counts, start)[0][every] == pytest.approx(theirs, abs=1e-5)


@pytest.mark.parametrize(
    ("chances", "stress"),
    [
        ([[0, 0], [0.1, 0], [0.5, 0], [1, 0]], 0),
        # A square's L1 diagonals are 2, where Euclid's can be no more than root 2.
        ([[0, 0], [0, 1], [1, 0], [1, 1]], (1 - (4 + 4 * 2**0.5) ** 2 / (8 * 12)) ** 0.5),
    ],
    ids=["line", "square"],
)
def test_smacof_finds_the_known_least_stress(chances, stress):
    chances = np.array(chances, float)
    profiles = Profiles(np.stack([chances, 1 - chances, 0 * chances], 2), np.full(2, 0.5), 0)
    found = reliability.smacof_stress(profiles, heldout_pairs(profiles, 6, 0), 8, 5, key=0)
    assert found == pytest.approx(stress, abs=0.01)


def test_selected_coordinates_follow_the_tag_and_not_the_value(task, data):
    statistics = spurious.Statistics(data.supervision.profiles, 0, "train")
    values = task.action_values(data.supervision.histories).values
    chosen = spurious.select_coordinates(statistics, values)
    assert len(set(chosen.which)) == 500 <= chosen.qualified < 5000
    for xi in statistics[chosen.which[::25]].T:
        assert (
            abs(spearmanr(xi, values.max(1))[0]) < 0.05 and spearmanr(xi, statistics.tags)[0] > 0.3
        )
    other = spurious.Statistics(data.supervision.profiles, 0, "heldout")
    assert abs(pearsonr(statistics.tags, other.tags)[0]) < 0.2
    with pytest.raises(QpwmError, match="statistics follow the tag and not the value"):
        spurious.select_coordinates(statistics, statistics.tags[:, None])


def test_selected_coordinates_tell_less_of_the_actions_values_than_the_rest(task, data):
    statistics = spurious.Statistics(data.supervision.profiles, 0, "train")
    values = task.action_values(data.supervision.histories).values
    kept, any_others = (
        spurious.validation(statistics[which], statistics.tags, values)["spurious_q_rho_p95"]
        for which in (spurious.select_coordinates(statistics, values).which, np.arange(500))
    )
    assert kept < 0.15 < any_others


def test_validation_sees_a_coordinate_that_follows_an_action_though_not_the_best():
    tags, low = np.random.default_rng(0).random((2, 2000))
    values = np.column_stack([np.ones(2000), low])
    clean, leaky = (spurious.validation(x[:, None], tags, values) for x in (-tags, low))
    assert (
        clean["spurious_tag_rho_median"] == pytest.approx(1) and clean["spurious_q_rho_p95"] < 0.05
    )
    assert (
        leaky["spurious_q_rho_median"] == pytest.approx(1)
        and leaky["spurious_tag_share_above"] == 0
    )


def test_an_association_between_cells_alone_vanishes_within_them():
    cells, seeds = np.ogrid[:6, :4]
    iqd, error = 10 * cells + seeds, 10 * cells - seeds
    assert association(iqd, error, 1, 100).estimate == pytest.approx(
        spearmanr(iqd.ravel(), error.ravel())[0]
    )
    assert association(iqd, error, 1, 100).low > 0.9
    assert association(iqd, error, 6, 100) == pytest.approx((-1, -1, -1))
    tasks = 100 * (cells // 3)  # two, of three cells each
    assert association(tasks + iqd, tasks - iqd, 1, 100).low > 0.4
    assert association(tasks + iqd, tasks - iqd, 2, 100) == pytest.approx((-1, -1, -1))
    assert np.isnan(association(iqd, 0 * error, 1, 100)).all()
    assert np.isnan(association(iqd[:, :1], error[:, :1], 6, 100)).all()


@pytest.mark.parametrize("within", [False, True])
def test_its_interval_is_that_of_a_plain_bootstrap_and_holds_zero_for_noise(within):
    rng = np.random.default_rng(3)
    both, draws = rng.random((2, 8, 6)), []
    for _ in range(1000):
        cells = [both[:, cell, rng.integers(6, size=6)] for cell in range(8)]
        ranks = (
            np.hstack([rankdata(c, axis=1) for c in cells])
            if within
            else rankdata(np.hstack(cells), axis=1)
        )
        draws.append(np.corrcoef(ranks)[0, 1])
    _, low, high = association(*both, 8 if within else 1, 4000)
    assert (low, high) == pytest.approx(
        np.quantile(draws, [0.025, 0.975]), abs=0.04
    ) and low < 0 < high

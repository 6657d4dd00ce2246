"""The paper's four results, on small random POMDPs and with the library's own parts."""

from itertools import product

import numpy as np
import pytest
import torch
from scipy.spatial.distance import cdist

from qpwm import iqd
from qpwm.study.agent.models.backbone import InferenceModel
from qpwm.study.agent.models.diagnostics import encode
from qpwm.study.agent.models.features import fit_features
from qpwm.study.agent.models.loading import inference_model
from qpwm.study.agent.models.rssm import RSSM
from qpwm.study.agent.planning.cem import plan_draws
from qpwm.study.agent.planning.planner import Planner
from qpwm.study.config.settings import ModelSettings, PlannerSettings
from qpwm.tasks.distributions import Categoricals
from qpwm.tasks.episodes import play, random_policy
from qpwm.tasks.finite.beliefs import BeliefGraph
from qpwm.tasks.finite.oracle import belief_values
from qpwm.tasks.finite.simulator import Tabular
from qpwm.tasks.finite.tests import UNSEEN, TestFamily
from qpwm.tasks.responses.profiles import Profiles

STEPS, FACTORS, ACTIONS, DISCOUNT = 3, 3, 2, 0.6
seeded = pytest.mark.parametrize("seed", range(10))


class Random:
    """A state is (time, factor, nuisance). Both are seen through noise, and only the factor pays.

    The calibrated tests each read (time, factor) after one continuation. The blind ones read only
    the time and the nuisance.
    """

    def __init__(self, seed, blind=False):
        self.rng = rng = np.random.default_rng(seed)
        time, factor, nuisance = np.array(list(product(range(STEPS + 1), range(FACTORS), (0, 1)))).T
        moves = rng.dirichlet(np.full(FACTORS, 0.5), (FACTORS, ACTIONS))
        signal, hint = (rng.dirichlet([0.7, 0.7], n) for n in (FACTORS, 2))
        terminal, n_states = time == STEPS, len(time)
        onward = (np.minimum(time + 1, STEPS)[:, None] == time) & (nuisance[:, None] == nuisance)
        transition = moves[factor][:, :, factor] * onward[:, None]
        transition[terminal] = np.eye(n_states)[terminal, None]
        emission = (signal[factor, :, None] * hint[nuisance, None]).reshape(n_states, 4)
        start = (time == 0) * rng.dirichlet(np.ones(FACTORS))[factor] / 2

        def sparse(rows):
            return Categoricals.of([{i: p for i, p in enumerate(row) if p} for row in rows])

        self.tables = Tabular(
            *(sparse(rows) for rows in ([start], transition.reshape(-1, n_states), emission)),
            reward=rng.random((FACTORS, ACTIONS))[factor] * ~terminal[:, None],
            terminal=terminal,
            success=terminal,
            cued=terminal,
            hidden=factor[:, None],
            observations=np.eye(4, dtype=np.float32),
            horizon=STEPS,
        )
        readout = FACTORS * time + (nuisance if blind else factor)
        n_tests = 1 + ACTIONS
        tests = TestFamily(
            probes=np.tile(np.arange(n_states), (n_tests, 1)),
            outcomes=np.array([readout, *[np.where(terminal, readout, UNSEEN)] * ACTIONS]),
            actions=np.array([[action] * STEPS for action in (0, *range(ACTIONS))]),
            heuristics=np.zeros((n_tests, 4), int),
            lengths=np.full(n_tests, STEPS),
            weights=rng.dirichlet(np.full(n_tests, 5)),
            outcome_values=np.c_[: FACTORS * (STEPS + 1)],
        )
        self.graph = graph = BeliefGraph(self.tables)
        self.q = belief_values(graph, DISCOUNT, tolerance=1e-13).values
        responses = graph.distributions().expect(
            np.stack(list(tests.state_responses(self.tables)), axis=1)
        )
        self.d = Profiles(responses, tests.weights, 0).distances(range(len(responses)))
        self.gaps = cdist(self.q, self.q, "chebyshev")

    def lipschitz(self):
        """The least L_Q of Definition 3, or infinity."""
        apart = self.d > 1e-9
        return (
            np.inf if self.gaps[~apart].max() > 1e-7 else (self.gaps[apart] / self.d[apart]).max()
        )

    def cells(self, diameter):
        """A random partition with cells no wider than this: each belief's representative."""
        members = {}
        for h in self.rng.permutation(len(self.d)):
            home = next((c for c, own in members.items() if self.d[h, own].max() <= diameter), h)
            members.setdefault(home, []).append(h)
        return np.array([c for h in range(len(self.d)) for c, own in members.items() if h in own])

    def regret(self, actions):
        """V* - V of a policy on beliefs, the latter by solving its linear system."""
        chosen = np.arange(len(actions)) * ACTIONS + actions
        rewards = self.graph.distributions().expect(self.tables.reward).ravel()[chosen]
        onward = self.graph.complete().toarray()[chosen]
        return self.q.max(1) - np.linalg.solve(np.eye(len(actions)) - DISCOUNT * onward, rewards)

    def latents(self):
        """A random RSSM, its latents of random histories, and their test distances."""
        played = play(self.tables, random_policy(ACTIONS, 0), 40, key=1).histories
        histories = played.prefixes(np.arange(40), 1 + np.arange(40) % STEPS)
        constants = fit_features("raw", self.tables.observations, played.observations)
        model = RSSM([int(self.rng.integers(100))], ModelSettings(6, 2, 8), constants, ACTIONS)
        weights = {name: w[0].double() for name, w in model.state_dict().items()}
        model = inference_model(
            "rssm", {n: w if n.startswith("feature") else 3 * w for n, w in weights.items()}
        )
        nodes = [self.graph.trace(*histories[h])[-1] for h in range(40)]
        distances = self.d[np.ix_(nodes, nodes)][np.triu_indices(40, 1)]
        return model, encode(model, self.tables.observations, histories), distances


@seeded
def test_proposition_4_an_optimal_policy_factors_through_the_quotient(seed):
    pomdp = Random(seed)
    classes = pomdp.cells(1e-9)
    assert np.isfinite(pomdp.lipschitz()) and len(set(classes)) < len(classes) / 2
    assert pomdp.regret(pomdp.q.argmax(1)[classes]) == pytest.approx(0, abs=1e-7)


def test_without_calibration_the_quotient_can_lose_value():
    blind = [Random(seed, blind=True) for seed in range(10)]
    assert all(np.isinf(pomdp.lipschitz()) for pomdp in blind)
    assert max(p.regret(p.q.argmax(1)[p.cells(1e-9)]).max() for p in blind) > 0.1


def test_theorem_5_bounds_the_loss_of_a_policy_on_cells():
    tightest = 0
    for pomdp, epsilon in product(map(Random, range(10)), (0.02, 0.1, 0.3)):
        actions, slack = pomdp.q.argmax(1)[pomdp.cells(epsilon)], 2 * pomdp.lipschitz() * epsilon
        assert (pomdp.q.max(1) - pomdp.q[range(len(actions)), actions]).max() <= slack  # C.2
        tightest = max(tightest, pomdp.regret(actions).max() / (slack / (1 - DISCOUNT)))
    assert 0.01 < tightest <= 1  # some of these policies do lose


class Conjugated:
    """The model of C.4, whose latent is z @ A."""

    branch = InferenceModel.branch

    def __init__(self, model, matrix):
        self._model, self._matrix, self._inverse = model, matrix, matrix.inverse()

    def __getattr__(self, name):
        return getattr(self._model, name)

    def imagine(self, latents, actions):
        return self._model.imagine(latents @ self._inverse, actions) @ self._matrix

    def outcome(self, latents):
        return self._model.outcome(latents @ self._inverse)

    def value(self, latents):
        return self._model.value(latents @ self._inverse)


def test_proposition_6_a_reparameterised_model_plans_the_same_with_another_iqd():
    cem, used = PlannerSettings(horizon=3, population=12, iterations=2, elites=3), set()
    for pomdp in map(Random, range(10)):
        model, z, distances = pomdp.latents()
        rotation = torch.tensor(np.linalg.qr(pomdp.rng.normal(size=(8, 8)))[0])
        stretch = rotation * torch.tensor([50.0] + [1] * 7)
        draws = plan_draws(cem, 0, np.arange(len(z)), 0)
        actions = Planner(model, cem, DISCOUNT)(z, draws).tolist()
        assert (
            Planner(Conjugated(model, stretch), cem, DISCOUNT)(z @ stretch, draws).tolist()
            == actions
        )
        used.add(len(set(actions)))

        own, similar, stretched = (
            iqd(torch.pdist(x), distances).value for x in (z, 7 * z @ rotation + 3, z @ stretch)
        )
        assert similar == pytest.approx(own) and abs(stretched - own) > 0.01
    assert ACTIONS in used  # the plans do depend on the latent


def test_the_example_of_c4():
    points = torch.tensor([[0.0, 0], [1, 0], [0, 1]]).double()
    assert iqd(torch.pdist(points), torch.pdist(points)).value == pytest.approx(0)
    stretched = iqd(torch.pdist(points * torch.tensor([2, 1])), torch.pdist(points))
    assert stretched.value**2 == pytest.approx(1 - (3 + 10**0.5) ** 2 / 40)


@seeded
def test_c6_most_pairs_are_within_the_markov_bound(seed):
    _, z, distances = Random(seed).latents()
    alpha, scale = iqd(torch.pdist(z), distances)
    errors, sigma = np.abs(scale * torch.pdist(z).numpy() - distances), np.mean(distances**2) ** 0.5
    assert np.mean(errors**2) == pytest.approx((alpha * sigma) ** 2)
    beyond = {beta: np.mean(errors > alpha * sigma / beta**0.5) for beta in (0.05, 0.2, 0.5, 0.9)}
    assert all(share <= beta for beta, share in beyond.items()) and beyond[0.9] > 0

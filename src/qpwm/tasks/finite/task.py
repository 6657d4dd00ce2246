"""Finite tasks, as tables. What needs scipy or numba is imported late: training needs neither."""

from dataclasses import dataclass, replace

import numpy as np

from qpwm.streams import stream
from qpwm.tasks.distributions import Categoricals
from qpwm.tasks.episodes import Episodes, PackedHistories, Policy
from qpwm.tasks.finite.beliefs import BeliefGraph
from qpwm.tasks.finite.oracle import belief_values
from qpwm.tasks.finite.simulator import CustomTabular, Tabular
from qpwm.tasks.finite.tests import CodedWalks, TestFamily
from qpwm.tasks.responses.profiles import by_chunk
from qpwm.tasks.settings import OracleSettings, ReplaySettings, ResponseSettings
from qpwm.tasks.task import FilterCheck, Progress, Search, Split, Task, Write
from qpwm.tasks.values import ActionValues, Valued, at_most


@dataclass(frozen=True)
class TabularTask(Task):
    """One whose reachable beliefs can be listed."""

    simulator: Tabular
    tests: TestFamily

    def posteriors(
        self,
        histories: PackedHistories,
        particles: int = 0,
        key: int = 0,
        codes: np.ndarray | None = None,
        progress: Progress = iter,
    ) -> Categoricals:
        if particles:
            from qpwm.tasks.finite.particles import log_likelihoods, particle_posteriors

            likelihoods = log_likelihoods(self.simulator, codes)
            return particle_posteriors(self.simulator, histories, likelihoods, particles, key)
        graph = BeliefGraph(self.simulator)
        return Categoricals.of([graph.belief(*histories[i]) for i in range(len(histories))])

    def check_filter(self, histories: PackedHistories, posteriors: Categoricals) -> FilterCheck:
        from qpwm.tasks.finite.particles import agreement

        found = agreement(posteriors, self.posteriors(histories))
        return FilterCheck(found.collapses, str(found))

    def build_responses(
        self,
        posteriors: Categoricals,
        settings: ResponseSettings,
        key: int,
        write: Write,
        threads: int = 1,
    ) -> int:
        tables, tests = self.simulator, self.tests
        if not (settings.exact or self.always_exact):
            from qpwm.tasks.finite.rollouts import build_responses, draws_for

            draws = draws_for(tests, settings.rollouts, key)
            return build_responses(tables, tests, posteriors, draws, write, threads)
        from qpwm.tasks.finite.pomdp import as_matrix

        # The integral of Definition 1: the posterior times each state's response.
        by_state = np.stack(list(tests.state_responses(tables)), axis=1)

        def build(rows: slice) -> int:
            flat = as_matrix(posteriors.take(rows), len(by_state)) @ by_state.reshape(
                len(by_state), -1
            )
            write(rows, flat.reshape(-1, *by_state.shape[1:]))
            return 0

        return by_chunk(build, len(posteriors), threads=1)

    def action_values(
        self, histories: PackedHistories, settings: OracleSettings | None = None, key: int = 0
    ) -> ActionValues:
        solved = belief_values(graph := BeliefGraph(self.simulator))
        nodes = [graph.trace(*histories[h])[-1] for h in range(len(histories))]
        return replace(solved, values=solved.values[nodes])

    def valued_beliefs(
        self, responses: ResponseSettings, histories: int, particles: int, key: int
    ) -> Valued:
        solved = belief_values(graph := BeliefGraph(self.simulator))
        nodes = at_most(len(solved.values), key)
        beliefs, values = graph.distributions().take(nodes), solved.values[nodes]
        profiles = self.profiles(beliefs, replace(responses, exact=True), key)
        return Valued(profiles, replace(solved, values=values), "exact")

    def visited_beliefs(
        self, played: Episodes, responses: ResponseSettings, oracle: OracleSettings | None, key: int
    ) -> tuple[Valued, np.ndarray]:
        """All that can be reached, and every step."""
        solved = belief_values(graph := BeliefGraph(self.simulator))
        profiles = self.profiles(graph.distributions(), responses, stream(key, "responses"))
        running = played.histories.lengths - played.ended
        seen = played.histories.prefixes(np.arange(len(running)), running)
        visits = np.concatenate([graph.trace(*seen[i]) for i in range(len(seen))])
        return Valued(profiles, solved, "exact"), visits

    def tables(self, purpose: str) -> Tabular:
        return self.simulator


@dataclass(frozen=True)
class CustomTabularTask(TabularTask):
    """Its beliefs may be endless, so they are filtered as matrices, and valued by the solver."""

    simulator: CustomTabular
    tests: CodedWalks  # type: ignore[assignment]  # they are never rolled out

    always_exact = custom = True

    @property
    def sees_rewards(self) -> bool:
        return self.tests.see_rewards

    def posteriors(
        self,
        histories: PackedHistories,
        particles: int = 0,
        key: int = 0,
        codes: np.ndarray | None = None,
        progress: Progress = iter,
    ) -> Categoricals:
        from qpwm.tasks.finite.pomdp import Pomdp, as_categoricals

        return as_categoricals(Pomdp.of(self.simulator).filtered(histories))

    def action_values(
        self, histories: PackedHistories, settings: OracleSettings | None = None, key: int = 0
    ) -> ActionValues:
        from qpwm.tasks.finite.solver import solve_tables

        solution = solve_tables(self.simulator)
        return solution.values_of(solution.known.pomdp.filtered(histories))

    def valued_beliefs(
        self, responses: ResponseSettings, histories: int, particles: int, key: int
    ) -> Valued:
        """Of all reachable beliefs, or of the solver's points."""
        from qpwm.tasks.finite.pomdp import as_categoricals
        from qpwm.tasks.finite.solver import solve_tables

        solution = solve_tables(self.simulator)
        beliefs = solution.known.beliefs[nodes := at_most(len(solution.known), key)]
        return Valued(
            self.profiles(as_categoricals(beliefs), responses, key),
            values := solution.values_of(beliefs),
            "exact" if solution.exact else "point-based",
            lambda row: solution.known.history(nodes[row]),
            self.simulator.action_names,
            solution.error(values.values),
        )


@dataclass(frozen=True)
class TabularSplit(Split):
    simulator: Tabular
    prior: Tabular

    def reference_policies(
        self, search: Search, replay: ReplaySettings, discount: float, key: int
    ) -> dict[str, Policy]:
        from qpwm.tasks.finite import policies

        graph = BeliefGraph(self.prior)
        scorer = policies.TableScorer(self.prior, self.prior_experts, replay, discount)
        return super().reference_policies(search, replay, discount, key) | {
            "simulator-cem": policies.planning(self.simulator, graph, scorer, search),
            "optimal": policies.optimal(self.simulator, graph),
        }


@dataclass(frozen=True)
class CustomTabularSplit(Split):
    simulator: CustomTabular
    prior: CustomTabular

    def reference_policies(
        self, search: Search, replay: ReplaySettings, discount: float, key: int
    ) -> dict[str, Policy]:
        from qpwm.tasks.finite.policies import greedy

        return super().reference_policies(search, replay, discount, key) | {
            "solver": greedy(self.prior)
        }

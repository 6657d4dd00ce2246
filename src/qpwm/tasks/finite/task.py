"""Finite tasks, as tables. What needs scipy or numba is imported late: training needs neither."""

from dataclasses import dataclass, replace

import numpy as np

from qpwm.streams import stream
from qpwm.tasks.distributions import Categoricals
from qpwm.tasks.episodes import Episodes, PackedHistories, Policy
from qpwm.tasks.finite.beliefs import BeliefGraph
from qpwm.tasks.finite.oracle import belief_values
from qpwm.tasks.finite.simulator import CustomTabular, Tabular, as_matrix
from qpwm.tasks.finite.tests import CodedWalks, TestFamily
from qpwm.tasks.responses.profiles import by_chunk
from qpwm.tasks.settings import OracleSettings, ReplaySettings, ResponseSettings
from qpwm.tasks.task import FilterCheck, Progress, Search, Split, Task, Write
from qpwm.tasks.values import ActionValues, Valued, at_most


@dataclass(frozen=True)
class TabularTask(Task):
    """A finite task whose reachable beliefs can be listed, as those of the built-in ones can."""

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
        """Give each history's belief over states: exactly, or by so many `particles`."""
        if particles:
            from qpwm.tasks.finite.particles import log_likelihoods, particle_posteriors

            likelihoods = log_likelihoods(self.simulator, codes)
            return particle_posteriors(self.simulator, histories, likelihoods, particles, key)
        graph = BeliefGraph(self.simulator)
        return Categoricals.of([graph.belief(*histories[i]) for i in range(len(histories))])

    def check_filter(self, histories: PackedHistories, posteriors: Categoricals) -> FilterCheck:
        """Compare the particle filter's posteriors with the exact filter's."""
        from qpwm.tasks.finite.particles import agreement

        comparison = agreement(posteriors, self.posteriors(histories))
        return FilterCheck(comparison.collapses, str(comparison))

    def build_responses(
        self,
        posteriors: Categoricals,
        settings: ResponseSettings,
        key: int,
        write: Write,
        threads: int = 1,
    ) -> int:
        """Hand `write` each posterior's responses to the tests, and return the steps simulated.

        Exact responses are computed from the tables, and take no steps. Others are rolled out.
        """
        tables, tests = self.simulator, self.tests
        if not (settings.exact or self.always_exact):
            from qpwm.tasks.finite.rollouts import build_responses, draws_for

            draws = draws_for(tests, settings.rollouts, key)
            return build_responses(tables, tests, posteriors, draws, write, threads)

        # The integral of Definition 1: the posterior times each state's response.
        by_state = np.stack(list(tests.state_responses(tables)), axis=1)

        def build_chunk(rows: slice) -> int:
            """Write the exact responses of one chunk of histories, which takes no steps."""
            beliefs = as_matrix(posteriors.take(rows), len(by_state))
            responses = beliefs @ by_state.reshape(len(by_state), -1)
            write(rows, responses.reshape(-1, *by_state.shape[1:]))
            return 0

        return by_chunk(build_chunk, len(posteriors), threads=1)

    def action_values(
        self, histories: PackedHistories, settings: OracleSettings | None = None, key: int = 0
    ) -> ActionValues:
        """Give Q* after each history, by value iteration on all reachable beliefs."""
        graph, solved = self._solved_beliefs()
        nodes = [graph.trace(*histories[h])[-1] for h in range(len(histories))]
        return replace(solved, values=solved.values[nodes])

    def valued_beliefs(
        self, responses: ResponseSettings, histories: int, particles: int, key: int
    ) -> Valued:
        """Give the exact responses and Q* of the reachable beliefs, or of a sample of many."""
        graph, solved = self._solved_beliefs()
        nodes = at_most(len(solved.values), key)
        beliefs, values = graph.distributions().take(nodes), solved.values[nodes]
        profiles = self.profiles(beliefs, replace(responses, exact=True), key)
        return Valued(profiles, replace(solved, values=values), "exact")

    def visited_beliefs(
        self, played: Episodes, responses: ResponseSettings, oracle: OracleSettings | None, key: int
    ) -> tuple[Valued, np.ndarray]:
        """Give every reachable belief's responses and Q*, and the belief at each played step."""
        graph, solved = self._solved_beliefs()
        profiles = self.profiles(graph.distributions(), responses, stream(key, "responses"))
        running = played.histories.lengths - played.ended
        seen = played.histories.prefixes(np.arange(len(running)), running)
        visits = np.concatenate([graph.trace(*seen[i]) for i in range(len(seen))])
        return Valued(profiles, solved, "exact"), visits

    def tables(self, purpose: str) -> Tabular:
        """Give the task's tables, for code that has to visit every state."""
        return self.simulator

    def _solved_beliefs(self) -> tuple[BeliefGraph, ActionValues]:
        """Give the graph of all reachable beliefs, and Q* for each of its nodes."""
        graph = BeliefGraph(self.simulator)
        return graph, belief_values(graph)


@dataclass(frozen=True)
class CustomTabularTask(TabularTask):
    """A user's finite task, whose reachable beliefs may be endless.

    So they are filtered as sparse matrices, and valued by the POMDP solver.
    """

    simulator: CustomTabular
    tests: CodedWalks  # type: ignore[assignment]  # they are never rolled out

    always_exact = custom = True

    @property
    def sees_rewards(self) -> bool:
        """Whether its tests include choices and plans, whose outcomes depend on rewards."""
        return self.tests.see_rewards

    def posteriors(
        self,
        histories: PackedHistories,
        particles: int = 0,
        key: int = 0,
        codes: np.ndarray | None = None,
        progress: Progress = iter,
    ) -> Categoricals:
        """Give each history's exact belief over states, whatever `particles` asks for."""
        from qpwm.tasks.finite.pomdp import Pomdp, as_categoricals

        return as_categoricals(Pomdp.of(self.simulator).filtered(histories))

    def action_values(
        self, histories: PackedHistories, settings: OracleSettings | None = None, key: int = 0
    ) -> ActionValues:
        """Give the solver's action values after each history: Q*, or a lower bound on it."""
        from qpwm.tasks.finite.solver import solve_tables

        solution = solve_tables(self.simulator)
        return solution.values_of(solution.known.pomdp.filtered(histories))

    def valued_beliefs(
        self, responses: ResponseSettings, histories: int, particles: int, key: int
    ) -> Valued:
        """Give the responses and action values of the beliefs that the solver knows.

        Those are all that can be reached, or else the points of its bound. Of many it takes a
        sample.
        """
        from qpwm.tasks.finite.pomdp import as_categoricals
        from qpwm.tasks.finite.solver import solve_tables

        solution = solve_tables(self.simulator)
        nodes = at_most(len(solution.known), key)
        beliefs = solution.known.beliefs[nodes]
        values = solution.values_of(beliefs)
        return Valued(
            self.profiles(as_categoricals(beliefs), responses, key),
            values,
            "exact" if solution.exact else "point-based",
            lambda row: solution.known.history(nodes[row]),
            self.simulator.action_names,
            solution.error(values.values),
        )


@dataclass(frozen=True)
class TabularSplit(Split):
    """An evaluation split of a built-in finite task."""

    simulator: Tabular
    prior: Tabular

    def reference_policies(
        self, search: Search, replay: ReplaySettings, discount: float, key: int
    ) -> dict[str, Policy]:
        """Make the random policy, the planner on the true dynamics and the optimum, by name."""
        from qpwm.tasks.finite import policies

        graph = BeliefGraph(self.prior)
        scorer = policies.TableScorer(self.prior, self.prior_experts, replay, discount)
        return super().reference_policies(search, replay, discount, key) | {
            "simulator-cem": policies.simulator_cem(self.simulator, graph, scorer, search),
            "optimal": policies.optimal(self.simulator, graph),
        }


@dataclass(frozen=True)
class CustomTabularSplit(Split):
    """An evaluation split of a user's finite task."""

    simulator: CustomTabular
    prior: CustomTabular

    def reference_policies(
        self, search: Search, replay: ReplaySettings, discount: float, key: int
    ) -> dict[str, Policy]:
        """Make the random policy and the solver's policy, by name."""
        from qpwm.tasks.finite.policies import SolverPolicy

        return super().reference_policies(search, replay, discount, key) | {
            "solver": SolverPolicy(self.prior)
        }

"""Walk an environment once and keep it as tables. No later stage needs the environment."""

from collections.abc import Callable, Iterable
from functools import cache, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from qpwm.errors import QpwmError
from qpwm.tasks.distributions import Categoricals
from qpwm.tasks.finite.simulator import Tabular
from qpwm.tasks.finite.task import TabularSplit, TabularTask
from qpwm.tasks.finite.tests import UNSEEN, Heuristic, TestFamily, padded_actions
from qpwm.tasks.task import REACTIVE, BeliefTarget, Split, Splits

if TYPE_CHECKING:
    from qpwm.tasks.finite.domain import Domain

State = Any  # whatever `get_state` returns; it must be hashable
MAX_STATES = 1_000_000


def compile_task(domain: "Domain") -> TabularTask:
    """Compile a domain to all that training may know: its `id` tables, tests and experts."""
    tables, states = compile_training_split(domain)
    values, of_state = np.unique(_belief_targets(domain, states), axis=0, return_inverse=True)
    return TabularTask(
        simulator=tables,
        tests=_compile_tests(domain, tables, states),
        experts=_compile_experts(domain, states, tables.n_actions),
        features=domain.features,
        belief_target=BeliefTarget(values, of_state, domain.belief_head),
        train_episodes=domain.train_episodes,
        validation_episodes=domain.validation_episodes,
    )


def compile_splits(domain: "Domain") -> Splits:
    """Compile each evaluation split, together with the prior that its reference policies hold."""
    compiled = cache(partial(compile_split, domain))
    splits: dict[str, Split] = {}
    for name, split in domain.splits.items():
        prior, prior_states = compiled(split.prior)
        experts = _compile_experts(domain, prior_states, prior.n_actions)
        targets = _belief_targets(domain, prior_states)
        splits[name] = TabularSplit(compiled(name)[0], prior, experts, targets, split.memoryless)
    return Splits(splits)


def compile_training_split(domain: "Domain") -> tuple[Tabular, list[State]]:
    """Compile the `id` split, including the states that only the tests' probes reach."""
    return compile_split(domain, "id", dict.fromkeys(test.probe for test in domain.tests))


def compile_split(
    domain: "Domain", split: str, probes: Iterable[Callable[[State], State]] = ()
) -> tuple[Tabular, list[State]]:
    """Walk every state of a split that actions and probes can reach, and record it as tables.

    It returns the tables, and the environment's state behind each of their state numbers.
    """
    env = domain.make(split)
    states: list[State] = []
    index: dict[State, int] = {}
    endings: list[tuple[bool, bool]] = []  # whether each state ends the episode, and wins it

    def visit(state: State, ending: tuple[bool, bool] = (False, False)) -> int:
        """Give a state's number, and queue the state for the walk if it is new."""
        if state not in index:
            if len(states) == MAX_STATES:
                raise QpwmError(
                    f"The environment has over {MAX_STATES:,} states. "
                    "Keep step counters and continuous values out of get_state()."
                )
            index[state] = len(states)
            states.append(state)
            endings.append(ending)
        if endings[index[state]] != ending:
            raise QpwmError(
                f"State {state} is reached both as an ending and as something else. "
                "Let get_state() record whether the episode has ended, and how."
            )
        return index[state]

    def step(state: State, action: int) -> tuple[int, float]:
        """Take an action from a state, and give the next state's number and the reward."""
        env.set_state(state)
        _, reward, terminated, _, info = env.step(action)
        return visit(env.get_state(), (terminated, info["success"])), float(reward)

    start = {visit(state): probability for state, probability in env.start_states().items()}
    actions = range(env.action_space.n)
    moves = []  # the next state and the reward, for each state and action
    frames = []  # each state's frame, by the `id` of its one copy in the bank
    bank: dict[bytes, np.ndarray] = {}
    for i, state in enumerate(states):  # the list grows as the walk goes
        env.set_state(state)
        frame = env.observe()
        frames.append(id(bank.setdefault(frame.tobytes(), frame)))
        terminated, _ = endings[i]
        if terminated:
            moves += [(i, 0.0) for _ in actions]
            continue
        moves += [step(state, action) for action in actions]
        for probe in probes:
            visit(probe(state))

    distinct = sorted(bank.values(), key=lambda frame: frame.ravel().tolist())
    row_of = {id(frame): row for row, frame in enumerate(distinct)}
    terminal, success = np.array(endings).T
    tables = Tabular(
        start=Categoricals.of([start]),
        transition=Categoricals.of([{following: 1.0} for following, _ in moves]),
        emission=Categoricals.of([{row_of[frame]: 1.0} for frame in frames]),
        reward=np.array([reward for _, reward in moves]).reshape(len(states), -1),
        terminal=terminal,
        success=success,
        cued=np.array([domain.cued(state) for state in states]),
        hidden=np.array([domain.hidden(state) for state in states], float),
        observations=np.stack(distinct),
        horizon=domain.horizon,
    )
    return tables, states


def _compile_tests(domain: "Domain", tables: Tabular, states: list[State]) -> TestFamily:
    """Tabulate each test's probe and outcome over states, and its heuristic over observations."""
    index = {state: i for i, state in enumerate(states)}
    probes, outcomes, sequences = [], [], []
    heuristics = np.zeros((len(domain.tests), len(tables.observations)), np.int32)
    for t, test in enumerate(domain.tests):
        probes.append(
            [i if tables.terminal[i] else index[test.probe(state)] for state, i in index.items()]
        )
        outcomes.append([UNSEEN if seen is None else seen for seen in map(test.outcome, states)])
        if isinstance(test.continuation, Heuristic):
            heuristics[t] = [test.continuation.act(frame) for frame in tables.observations]
            sequences.append([REACTIVE] * test.continuation.steps)
        else:
            sequences.append(list(test.continuation))
    actions, lengths = padded_actions(sequences)
    return TestFamily(
        probes=np.array(probes, np.int32),
        outcomes=np.array(outcomes, np.int32),
        actions=actions,
        heuristics=heuristics,
        lengths=lengths,
        weights=np.full(len(sequences), 1 / len(sequences)),
        outcome_values=np.array(domain.outcome_values or np.c_[: domain.n_outcomes], np.float32),
    )


def _belief_targets(domain: "Domain", states: list[State]) -> np.ndarray:
    """Give each state's hidden variable [S, D], whose belief the BD-S method distils."""
    return np.array([domain.belief_target(state) for state in states], np.float32)


def _compile_experts(domain: "Domain", states: list[State], n_actions: int) -> np.ndarray:
    """Tabulate the experts' policies [experts, S, A], each uniform over the actions it lists."""
    policies = np.zeros((len(domain.experts), len(states), n_actions))
    for policy, expert in zip(policies, domain.experts, strict=True):
        for row, state in zip(policy, states, strict=True):
            actions = list(expert(state))
            row[actions] = 1 / len(actions)
    return policies

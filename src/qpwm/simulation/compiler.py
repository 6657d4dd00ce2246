"""Walk an environment once and keep it as tables. No later stage needs the environment."""

from collections.abc import Callable, Iterable

import numpy as np

from qpwm.errors import QpwmError
from qpwm.simulation.domain import Domain, FiniteEnv, Heuristic, State
from qpwm.simulation.tables import Categoricals, Tables
from qpwm.simulation.task import REACTIVE, UNSEEN, BeliefTarget, Task, TestFamily, World, Worlds

MAX_STATES = 1_000_000


def compile_task(domain: Domain) -> Task:
    tables, states = compile_training_env(domain)
    targets = np.array([domain.belief_target(state) for state in states], np.float32)
    values, of_state = np.unique(targets, axis=0, return_inverse=True)
    return Task(
        tables=tables,
        tests=_compile_tests(domain, tables, states),
        experts=_compile_experts(domain, states, tables.n_actions),
        belief_target=BeliefTarget(values, of_state, domain.belief_head),
        train_episodes=domain.train_episodes,
        validation_episodes=domain.validation_episodes,
    )


def compile_worlds(domain: Domain) -> Worlds:
    worlds = {}
    for name, split in domain.splits.items():
        tables, states = compile_env(domain.make(name), domain.horizon)
        prior, prior_states = compile_env(domain.make(split.prior), domain.horizon)
        cued = np.array([domain.cued(state) for state in states])
        experts = _compile_experts(domain, prior_states, prior.n_actions)
        worlds[name] = World(tables, cued, prior, experts, split.memoryless)
    return Worlds(worlds)


def compile_training_env(domain: Domain) -> tuple[Tables, list[State]]:
    probes = dict.fromkeys(test.probe for test in domain.tests)
    return compile_env(domain.make("id"), domain.horizon, probes)


def compile_env(
    env: FiniteEnv, horizon: int, probes: Iterable[Callable[[State], State]] = ()
) -> tuple[Tables, list[State]]:
    """The tables of all that actions and probes can reach, and the state behind each index."""
    states: list[State] = []
    index: dict[State, int] = {}
    endings: list[tuple[bool, bool]] = []

    def visit(state: State, ending: tuple[bool, bool] = (False, False)) -> int:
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
        env.set_state(state)
        _, reward, terminated, _, info = env.step(action)
        return visit(env.get_state(), (terminated, info["success"])), float(reward)

    start = {visit(state): probability for state, probability in env.start_states().items()}
    actions = range(env.action_space.n)
    moves, frames = [], []
    for i, state in enumerate(states):  # the list grows as the walk goes
        env.set_state(state)
        frames.append(env.observe())
        if endings[i][0]:
            moves += [(i, 0.0) for _ in actions]
            continue
        moves += [step(state, action) for action in actions]
        for probe in probes:
            visit(probe(state))

    observations, frame_of_state = np.unique(np.stack(frames), axis=0, return_inverse=True)
    terminal, success = np.array(endings).T
    tables = Tables(
        start=Categoricals.of([start]),
        transition=Categoricals.of([{following: 1.0} for following, _ in moves]),
        emission=Categoricals.of([{frame: 1.0} for frame in frame_of_state]),
        reward=np.array([reward for _, reward in moves]).reshape(len(states), -1),
        terminal=terminal,
        success=success,
        observations=observations,
        horizon=horizon,
    )
    return tables, states


def _compile_tests(domain: Domain, tables: Tables, states: list[State]) -> TestFamily:
    index = {state: i for i, state in enumerate(states)}
    probes, outcomes, sequences = [], [], []
    heuristics = np.zeros((len(domain.tests), len(tables.observations)), np.int32)
    for t, test in enumerate(domain.tests):
        probes.append([i if tables.terminal[i] else index[test.probe(s)] for s, i in index.items()])
        outcomes.append([UNSEEN if (k := test.outcome(state)) is None else k for state in states])
        if isinstance(test.continuation, Heuristic):
            heuristics[t] = [test.continuation.act(frame) for frame in tables.observations]
            sequences.append([REACTIVE] * test.continuation.steps)
        else:
            sequences.append(list(test.continuation))
    longest = max(map(len, sequences))
    return TestFamily(
        probes=np.array(probes, np.int32),
        outcomes=np.array(outcomes, np.int32),
        actions=np.array([row + [0] * (longest - len(row)) for row in sequences], np.int32),
        heuristics=heuristics,
        lengths=np.array([len(row) for row in sequences], np.int32),
        weights=np.full(len(sequences), 1 / len(sequences)),
        n_outcomes=domain.n_outcomes,
    )


def _compile_experts(domain: Domain, states: list[State], n_actions: int) -> np.ndarray:
    policies = np.zeros((len(domain.experts), len(states), n_actions))
    for policy, expert in zip(policies, domain.experts, strict=True):
        for row, state in zip(policy, states, strict=True):
            actions = list(expert(state))
            row[actions] = 1 / len(actions)
    return policies

"""A custom task: its tables or particles, its ordinary tests, and its calibration."""

from collections import defaultdict
from dataclasses import replace
from functools import cache
from statistics import NormalDist

import numpy as np
import pytest
from scipy.special import ndtri

from qpwm import QpwmError, read_pomdp
from qpwm.plugins import load_object
from qpwm.storage.arrays import load, save
from qpwm.streams import normal, stream
from qpwm.study.agent.planning.evaluation import evaluate_policy
from qpwm.study.agent.training.batches import Experience
from qpwm.study.config.loading import load_settings
from qpwm.study.reports.registry import REPORTS
from qpwm.study.workflow.estimate import planned_jobs
from qpwm.study.workflow.targets import in_all, inputs_of
from qpwm.tasks.calibration import witnesses
from qpwm.tasks.collection import collect_replay, random_histories
from qpwm.tasks.custom import compile_custom, held_out_splits
from qpwm.tasks.episodes import Episodes, play
from qpwm.tasks.finite.simulator import as_matrix
from qpwm.tasks.finite.tests import N_OUTCOMES, coded
from qpwm.tasks.gym import walking
from qpwm.tasks.gym.replay_policy import replay_policy
from qpwm.tasks.settings import TaskSettings
from qpwm.tasks.walks import walks
from tests.conftest import policies_of
from tests.running import ROOT
from tests.shortcuts import few_draws, few_seeds, little_work, not_finite  # noqa: F401
from tests.stages import stage
from tests.toys import as_custom, noisy_task, task_on

EXAMPLES, SMOKE = ROOT / "examples/task", load_settings({"preset": "smoke"})


pytestmark = pytest.mark.usefixtures("little_work")


@cache
def example(source, **settings):
    return compile_custom(
        TaskSettings(f"{EXAMPLES}/{source}", horizon=12, **{"tests": "ordinary"} | settings)
    )


def changed(tmp_path, file, name, *edits, **settings):
    text = (EXAMPLES / file).read_text()
    for old, new in edits:
        assert old in text
        text = text.replace(old, new)
    (tmp_path / file).write_text(text)
    return compile_custom(
        TaskSettings(f"{tmp_path / file}:{name}", horizon=12, **{"tests": "ordinary"} | settings)
    )


def test_the_matrix_filter_equals_the_graph():
    tables = noisy_task()[0]
    histories = random_histories(tables, 200, 0)[0]
    ours, theirs = (
        as_matrix(task_on(t).posteriors(histories), 6) for t in (as_custom(tables), tables)
    )
    assert ours.toarray() == pytest.approx(theirs.toarray())


def test_a_file_as_tables_gives_the_beliefs_and_rewards_of_the_file():
    task, tiger = example("tiger.pomdp").task, read_pomdp(EXAMPLES / "tiger.pomdp")
    histories = random_histories(task.simulator, 50, 0)[0]
    posteriors = task.posteriors(histories)
    expected = np.array([tiger.belief(histories[h][1], histories[h][0][1:]) for h in range(50)])
    assert task.belief_target.marginals(posteriors) == pytest.approx(expected)
    assert posteriors.expect(task.simulator.reward) == pytest.approx(expected @ tiger.rewards)
    learned = Experience.of(task, collect_replay(task, SMOKE.replay, 0, "train"))
    assert np.unique(learned.rewards) == pytest.approx([-1, -0.01, 0, 0.1])
    assert learned.terminal.reshape(-1, 13).all(0).tolist() == [False] * 12 + [True]


def test_ordinary_tests_equal_a_sum_over_every_path():
    tables, probes = noisy_task()[0], np.array([range(6), [1, 2, 3, 4, 0, 5]])
    tests = coded(walks(2, 2, 3, 100), probes, 3)
    assert len(tests.lengths) == 2 * (2 + 4 + 8)
    for t, responses in enumerate(tests.state_responses(tables)):
        for start, response in zip(probes[tests.probe_numbers[t]], responses, strict=True):
            paths = {(start, ()): 1.0}
            for action in tests.actions[t, : tests.lengths[t]]:
                paths, before = defaultdict(float), paths
                for (state, seen), chance in before.items():
                    for after, p in tables.transition.row(2 * state + action).items():
                        shown = {3: 1} if tables.terminal[state] else tables.emission.row(after)
                        for observation, q in shown.items():
                            paths[after, (*seen, observation)] += chance * p * q
            expected, sequences = np.zeros(N_OUTCOMES + 1), defaultdict(set)
            for (_, seen), chance in paths.items():
                outcome = tests.codes[t, range(len(seen)), seen].sum() % N_OUTCOMES
                expected[outcome] += chance
                sequences[outcome].add(seen)
            assert response == pytest.approx(expected)
            assert tests.lengths[t] == 3 or max(map(len, sequences.values())) == 1


@pytest.mark.parametrize("sizes", [(25, 1, 5), (13, 1, 10), (6, 5, 5), (3, 1, 50), (30, 4, 1)])
def test_the_tests_try_every_action_after_every_probe_and_mix_them(sizes):
    (n_actions, n_probes, steps), tests = sizes, walks(*sizes, 100)
    assert (
        len({*zip(tests.probe_numbers, tests.actions[:, 0], strict=True)}) == n_actions * n_probes
    )
    mixed = sum(len(set(row[:n])) > 1 for row, n in zip(tests.actions, tests.lengths, strict=True))
    assert tests.lengths.max() == steps and mixed >= 20 * (steps > 1)


COUNTING = [
    ("0, int(self.np_random.integers(2))", "0, int(self.np_random.integers(2)); self.t = 0"),
    ("        won =", "        self.t += 1\n        won ="),
]


@pytest.mark.parametrize("limit", [5, 500])
def test_a_counter_outside_the_state_truncates_nothing(tmp_path, limit):
    edit = "ended, False,", f"ended, self.t >= {limit},"
    tables = changed(tmp_path, "maze.py", "Maze", *COUNTING, edit).task.simulator
    assert np.array_equal(tables.reward, example("maze.py:Maze").task.simulator.reward)


def test_a_counter_in_the_state_truncates_and_keeps_the_task_finite(tmp_path):
    edits = [
        ("ended, False,", "ended, self.t >= 2,"),
        ("return self.position, self.side", "return self.position, self.side, self.t"),
        ("self.side = state", "self.side, self.t = state"),
    ]
    tables = changed(tmp_path, "maze.py", "Maze", *COUNTING, *edits).task.simulator
    assert tables.n_states == 2 * (1 + 2 + 3) and tables.terminal.sum() == 6


def test_a_finite_environment_becomes_tables_with_its_chances(tmp_path, monkeypatch):
    monkeypatch.setattr(walking, "START_DRAWS", 12_000)
    monkeypatch.setattr(walking, "STEP_DRAWS", 4000)
    tables = changed(tmp_path, "maze.py", "Maze").task.simulator
    assert tables.n_states == 2 * (4 + 2) and tables.success.sum() == 2 == tables.terminal.sum() / 2
    assert list(tables.start.row(0).values()) == pytest.approx([0.5, 0.5], abs=0.01)
    assert sorted(tables.transition.row(2).values()) == pytest.approx([0.1, 0.9], abs=0.02)
    assert tables.transition.row(0) == {0: 1} and tables.reward.sum() == 2


@pytest.mark.parametrize(("source", "solved"), [("maze.py:Maze", 1), ("tiger.pomdp", 12)])
def test_the_solver_plays_well_and_success_is_reported_only_if_defined(source, solved):
    world = example(source).split
    policies = policies_of(world, SMOKE, 0.9)
    random, best = (evaluate_policy(world, policy, 0, "id", 2000) for policy in policies.values())
    assert best["total_reward"].mean() == pytest.approx(solved, rel=0.3)
    assert random["total_reward"].mean() < solved / 2 and ("success" in best) == (solved == 1)


def test_the_audit_proves_that_ordinary_tests_miss_the_sign_and_a_probe_mends_it():
    def worst(source, **settings):
        task = example(source, **settings).task
        return list(witnesses(task.valued_beliefs(SMOKE.responses, 0, 0, 0)))

    first = worst("maze.py:Maze")[0]
    assert first["blind"] and first["gap"] == pytest.approx(1) and first["test_distance"] == 0
    assert {(first[f"history_{n}"], first[f"best_{n}"]) for n in (1, 2)} == {
        ("1 [2] 0 [2] 0 [2] 3", "0"),
        ("2 [2] 0 [2] 0 [2] 3", "1"),
    }
    assert not worst("maze.py:ProbedMaze")
    assert not worst("maze.py:ProbedMaze", select=8)
    assert len(example("maze.py:ProbedMaze", select=8).task.tests.lengths) <= 8


def test_a_mutable_state_behind_wrappers_gives_the_same_tables(tmp_path):
    wrapped = "import gymnasium\ndef make(): return gymnasium.wrappers.TimeLimit(Maze(), 3)"
    edits = [
        ("return self.position, self.side", "return {'at': [self.position], 'side': self.side}"),
        ("self.side = state", "self.side = state['at'].pop(), state['side']"),
        ("import gymnasium", wrapped),
    ]
    tables = changed(tmp_path, "maze.py", "make", *edits).task.simulator
    plain = example("maze.py:Maze").task.simulator
    assert np.array_equal(tables.transition.probabilities, plain.transition.probabilities)


@pytest.mark.parametrize(
    ("name", "edits", "message"),
    [
        ("Mase", [], "defines no 'Mase'. Did you mean 'Maze'"),
        ("Maze", [("length=3", "length")], "cannot be made from the task's arguments"),
        ("Maze", [("(gymnasium.Env)", "")], "must make a gymnasium.Env"),
        ("Maze", [("import gymnasium", "import no_such_thing")], "imports no_such_thing"),
        ("Maze", [("ended, False,", "ended,")], r"step\(\) must return"),
        ("Maze", [("self.observe(), {}", "self.observe()")], r"reset\(\) must return"),
        ("Maze", [("Discrete(4)", "Discrete(3)")], "no observation 3: it is not in"),
        ("ProbedMaze", [("(0, state[1])", "None")], "a probe must return"),
        ("Maze", [*COUNTING, ("ended, F", "ended or self.t > 5, F")], "gave ended = True once"),
        ("Maze", [("float(won)", "float('nan')")], "not finite"),
        ("Maze", [("self.position, self.side = state", "self.position = state[0]")], "omits"),
        ("Maze", [("self.np_random.random()", "__import__('random').random()")], "not repeat"),
    ],
)
def test_a_faulty_environment_is_told_what_to_mend(tmp_path, name, edits, message):
    with pytest.raises(QpwmError, match=message):
        changed(tmp_path, "maze.py", name, *edits)


@pytest.mark.usefixtures("not_finite")
def test_ordinary_tests_of_a_task_that_is_not_finite_equal_plain_rollouts(tmp_path):
    """Without noise, so that each particle has one outcome. Some rollouts end early."""
    probe = "    def probes(self): return [lambda s: (0.9, s[1])]\n    def observe"
    edits = [
        ("self.np_random.normal(0, 0.2)", "0"),
        ("    def observe", probe),
        ("False, False", "self.position > 1, False"),
    ]
    task = changed(tmp_path, "drift.py", "Drift", *edits, test_steps=2).task
    simulator, tests = task.simulator, task.tests
    env, endings = load_object(f"{tmp_path}/drift.py:Drift")(), set()

    def outcome(state, t):
        env.set_state((0.9, state[1]) if tests.probed[t] else state)
        shown, ended = [], False
        for action in tests.actions[t, : tests.lengths[t]]:
            if not ended:
                seen, _, ended, *_ = env.step(action)
            shown.append([*simulator.standardised(seen), ended])
        endings.add(tuple(row[1] for row in shown))
        direction = normal(stream(0, "projections"), t, *np.ogrid[: len(shown), :2])
        return NormalDist(0, np.linalg.norm(direction)).cdf((direction * shown).sum())

    played = random_histories(simulator, 3, 0)[0]
    histories = played.prefixes(np.arange(3), np.minimum(played.lengths, [1, 2, 12]))
    posteriors = task.posteriors(histories, 64, 0)
    outcomes = task.profiles(posteriors, replace(SMOKE.responses, rollouts=64), 0).targets()
    for h, t in np.ndindex(outcomes.shape[:2]):
        particles = posteriors.states(simulator.session.env, h)
        expected = sorted(outcome(particle.state, t) for particle in particles)
        assert outcomes[h, t] == pytest.approx(expected, abs=1e-4)
    assert tests.probed.sum() == 12 and {(True, True), (False, True), (False, False)} <= endings


@pytest.mark.usefixtures("not_finite")
def test_ordinary_tests_of_a_task_that_is_not_finite_sample_its_noise(tmp_path):
    """With no current, one step shows a normal number around the place that it rows to."""
    edit = "self.np_random.uniform(-0.4, 0.4)", "0.0"
    task = changed(tmp_path, "drift.py", "Drift", edit, test_steps=1).task
    simulator, build = task.simulator, replace(SMOKE.responses, rollouts=1600)
    first = random_histories(simulator, 1, 0)[0].prefixes(np.array([0]), np.array([1]))
    outcomes = task.profiles(task.posteriors(first, 16, 0), build, 0).targets()[0]
    for action, sample in enumerate(outcomes):
        direction = normal(stream(0, "projections"), action, 0, np.arange(2))
        projected = ndtri(sample) * np.linalg.norm(direction) / direction[0]
        seen = projected * simulator.spread + simulator.mean
        assert (seen.mean(), seen.std()) == pytest.approx((0.5 * (action - 1), 0.2), abs=0.03)


@pytest.mark.usefixtures("not_finite")
def test_the_audit_of_a_task_that_is_not_finite_finds_a_reward_that_no_observation_shows(tmp_path):
    edits = [
        ("-abs(self.position)", "self.current * (action - 1)"),
        (
            "[self.position + self.np_random.normal(0, 0.2)]",
            "[0 if self.position else self.current]",
        ),
        ("self.current + 0.5 * (action - 1)", "1"),
    ]
    task = changed(tmp_path, "drift.py", "Drift", *edits, test_steps=1).task
    audited = task.valued_beliefs(SMOKE.responses, 10, 20, 0)
    assert next(witnesses(audited))["blind"]


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"tasks": {"a": "none.pomdp"}}, "tasks.a.source: There is no file none.pomdp"),
        ({"tasks": {"a": "maze.py"}}, "as in maze.py:Name"),
        ({"tasks": {"keybox": "tiger.pomdp"}}, "cannot name a task 'keybox'"),
        ({"tasks": {"a": {"source": "tiger.pomdp", "horizen": 3}}}, "mean 'tasks.a.horizon'"),
        ({"tasks": {"a": {"horizon": 3}}}, "tasks.a.source is missing"),
        ({"tasks": {"a": {"source": "tiger.pomdp", "arguments": {"b": 1}}}}, "for an environment"),
        ({"tasks": {"tiger": "tiger.pomdp"}, "domains": "tigre"}, "Did you mean 'tiger'"),
        ({"tasks": {"a": "tiger.pomdp"}, "controls.domains": "a"}, "is for the paper's tasks"),
        ({"definitions.a": {"objective": "none.py:A", "coefficient": 1}}, "no file none.py"),
        ({"definitions.a": {"like": "qp", "backbone": "rsm"}}, "Did you mean 'rssm'"),
        ({"definitions.a": {"like": "qp", "backbone": "none.py:A"}}, "backbone: There is no file"),
        ({"definitions.a": {"like": "bisimulation", "backbone": "maze.py:A"}}, "next-state"),
        ({"tasks.a": {"source": "tiger.pomdp", "splits": {"b": {"c": 1}}}}, "for an environment"),
        ({"tasks.a": {"source": "maze.py:Maze", "splits": {"id": {"c": 1}}}}, "name a split 'id'"),
        ({"tasks.a": {"source": "maze.py:Maze", "splits": {"b": {}}}}, "holds nothing out"),
        ({"tasks.a": {"source": "maze.py:Maze", "policy": "tiger.pomdp"}}, "as file.py:Name"),
    ],
)
def test_bad_settings_name_the_cause(monkeypatch, overrides, message):
    monkeypatch.chdir(EXAMPLES)
    with pytest.raises(QpwmError, match=message):
        load_settings(overrides)


def test_the_audit_of_a_task_needs_no_training(monkeypatch):
    monkeypatch.chdir(EXAMPLES)
    jobs = planned_jobs(
        load_settings(own := {"tasks.a": "tiger.pomdp", "domains": "a"}), [own], "table_calibration"
    )
    assert set(jobs) == {"compile/a", "audit/calibration/a", "table_calibration"}
    mixed = load_settings({"tasks.a": "tiger.pomdp", "domains": "a,keybox", "conditions": "qp"})
    assert inputs_of(mixed, "table_calibration") == [
        f"audits/calibration/{name}.parquet" for name in ("keybox", "a")
    ]


def test_a_custom_task_gets_every_audit_that_suits_it(monkeypatch):
    monkeypatch.chdir(EXAMPLES)
    tasks = {
        "a": "tiger.pomdp",
        "b": {"source": "maze.py:Maze", "splits": {"shift": {"length": 5}}},
    }
    s = load_settings({"tasks": tasks, "domains": "a,b"})
    needs = {REPORTS[name].module: REPORTS[name].needs(s) for name in in_all(s) if name in REPORTS}
    run = {name: [*asked.audited, *dict(asked.stores)] for name, asked in needs.items()}
    run = {name: domains for name, domains in run.items() if domains}
    both = {
        name: ["a", "b"]
        for name in ("target_fit", "reliability", "memory", "calibration", "histories")
    }
    assert run == both | {"association": ["b"]}


def test_a_held_out_split_is_the_task_under_other_arguments(tmp_path):
    settings = TaskSettings(f"{EXAMPLES}/maze.py:Maze", horizon=12, splits={"far": {"length": 6}})
    splits = held_out_splits(settings, example("maze.py:Maze").split).splits
    played = {
        name: evaluate_policy(split, policies_of(split, SMOKE)["solver"], 0, name, 300)
        for name, split in splits.items()
    }
    assert {name: one["steps"].min() for name, one in played.items()} == {"id": 4, "far": 7}

    edit = (
        "self.length = length",
        "self.length = length; self.action_space = type(self.action_space)(length)",
    )
    first = changed(tmp_path, "maze.py", "Maze", edit).split
    with pytest.raises(
        QpwmError, match=r"split 'far': that has 6 actions.* the task has 3 actions"
    ):
        held_out_splits(replace(settings, source=f"{tmp_path}/maze.py:Maze"), first)


POLICIES = """
class Remembering:
    def act(self, observation):
        self.side = getattr(self, "side", observation - 1)
        return self.side if observation == 3 else 2
def contrary(growl):
    return {None: "listen", "growl-left": "open-right", "growl-right": 1}[growl]
def lost(observation):
    return 7
"""


def replay_of(tmp_path, source, name, **replay):
    (tmp_path / "policies.py").write_text(POLICIES)
    task, section = example(source).task, replace(SMOKE.replay, fraction=0.2, **replay)
    settings = TaskSettings(f"{EXAMPLES}/{source}")
    policy = replay_policy(f"{tmp_path}/policies.py:{name}", settings, task.simulator, 0)
    return collect_replay(task, section, 0, "train", policy)


@pytest.mark.parametrize(
    ("random_share", "epsilon", "won"), [(0, 0, 1), (0.5, 0, 0.69), (0, 1, 0.38)]
)
def test_a_replay_policy_sees_its_own_episode_and_is_mixed_with_chance(
    tmp_path, random_share, epsilon, won
):
    """Random play ends three quarters of its episodes in time, and wins half of those."""
    replay = replay_of(
        tmp_path, "maze.py:Maze", "Remembering", random_share=random_share, epsilon=epsilon
    )
    assert replay.rewards.sum() / len(replay.histories) == pytest.approx(won, abs=0.06)


def test_a_replay_policy_for_a_file_uses_its_names_and_a_wrong_action_is_named(tmp_path):
    histories = replay_of(tmp_path, "tiger.pomdp", "contrary", random_share=0, epsilon=0).histories
    seen, taken = map(np.array, histories[0])
    assert taken.tolist() == np.array([2, 1, 0])[seen[:-1]].tolist() and len(set(taken)) == 3
    with pytest.raises(QpwmError, match=r"lost gave a wrong action.* has no action 7"):
        replay_of(tmp_path, "maze.py:Maze", "lost")


LATE = """
import gymnasium

class Words(gymnasium.Space):
    def sample(self):
        return "early"

class Late(gymnasium.Env):
    action_space, observation_space = gymnasium.spaces.Discrete(2), Words()

    def reset(self, *, seed=None, options=None):
        self.time = 0
        return "early", {}

    def step(self, action):
        self.time += 1
        return "late" if self.time > 55 else "early", float(action), self.time == 60, False, {}

def act(word):
    return int(word == "late")
"""


def test_a_policy_is_shown_a_text_that_comes_late(tmp_path):
    (file := tmp_path / "late.py").write_text(LATE)
    settings = TaskSettings(f"{file}:Late", horizon=60, episodes=4, tests="ordinary")
    task = compile_custom(settings).task
    save(tmp_path / "task.zarr", task, {"domain": "late", "task": settings.compiled_from()})
    own = '{"fraction": 1, "random_share": 0, "epsilon": 0}'
    stage(
        "replay",
        tmp_path / "task.zarr",
        out := tmp_path / "replay.zarr",
        "train",
        0,
        own,
        f"--policy={file}:act",
    )
    assert load(out, Episodes).rewards.sum() == 4 * 4

    file.write_text(LATE.replace("self.time == 60", "False"))  # so that no check plays on to it
    unread = replay_policy(f"{file}:act", replace(settings, horizon=5), task.simulator, 0)
    with pytest.raises(QpwmError, match=r"too rare.*spaces\.Text"):
        play(task.simulator, unread, 1, 0)

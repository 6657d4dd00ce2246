"""`qpwm.collect`: posteriors against ones worked out by hand, tests that see what control needs."""

import doctest
import shutil
import string
import subprocess
import sys
import warnings
from functools import cache, partial
from pathlib import Path

import gymnasium
import numpy as np
import pandas as pd
import pytest

import qpwm
from benchmarks import encoders
from qpwm import QpwmError
from qpwm.collecting import collect as module
from qpwm.collecting import logs
from qpwm.collecting.cache import cache_path
from qpwm.collecting.requested import RequestedTask
from qpwm.streams import uniform
from qpwm.tasks.calibration import witnesses
from qpwm.tasks.collection import random_histories
from qpwm.tasks.custom import compile_custom
from qpwm.tasks.finite.plans import plan_returns
from qpwm.tasks.finite.solver import solve_tables
from qpwm.tasks.gym.sources import make_environment
from qpwm.tasks.sampled.tests import RETURN
from qpwm.tasks.settings import ResponseSettings, TaskSettings
from tests.cues import variant
from tests.running import ROOT, in_full
from tests.shortcuts import few_draws, few_seeds, little_work, not_finite  # noqa: F401
from tests.test_environments import Corridor, compiled

MAZE, TIGER, DRIFT = (
    f"{ROOT}/examples/task/{name}" for name in ("maze.py:Maze", "tiger.pomdp", "drift.py:Drift")
)
FIRST, PREVIOUS = (f"popgym-Repeat{name}Easy-v0" for name in ("First", "Previous"))
MEMORY = "MiniGrid-MemoryS7-v0"
BUILD = ResponseSettings(rollouts=64, pseudocount=0, exact=True)
collect = partial(qpwm.collect, beliefs=True, progress=False)
pytestmark = pytest.mark.usefixtures("few_seeds")


@cache
def subject(source, tests="control"):
    return RequestedTask(source, {}, None, tests)


def logged(source, *episodes):
    task = subject(source)
    return logs.logged_histories(task, logs.read_logs(task, episodes, 2), None, 0)[0]


def episodes_of(env, count, length):
    for seed in range(count):
        env.action_space.seed(seed)
        seen, taken, over = [env.reset(seed=seed)[0]], [], False
        while len(taken) < length and not over:
            taken.append(env.action_space.sample())
            observation, _, over, _, _ = env.step(taken[-1])
            seen.append(observation)
        yield {"observations": seen, "actions": taken, "terminations": [over]}


def test_its_example_runs():
    assert doctest.testmod(module) == (0, 2)


@pytest.mark.full
def test_a_built_in_task_gives_its_own_observations_and_actions():
    histories, env = collect("cartpole", 20, rollouts=16), gymnasium.make("qpwm/CartPole-v0")
    seen, taken = histories.episode(int(histories.padded(range(20)).lengths.argmax()))
    assert all(map(env.observation_space.contains, seen))
    assert all(map(env.action_space.contains, taken)) and histories.distances(range(20)).any()


@pytest.mark.parametrize("source", [MAZE, *in_full(MEMORY, FIRST, PREVIOUS)])
def test_the_default_tests_pass_the_audit(request, source):
    if source == MAZE:
        request.getfixturevalue("little_work")
    found = witnesses(subject(source).task.valued_beliefs(BUILD, 100, 64, 0))
    assert not any(one["blind"] for one in found)


@pytest.mark.usefixtures("little_work")
def test_ordinary_tests_are_still_there_and_still_blind():
    assert collect(MAZE, 30, tests="ordinary").warnings[0].startswith("The tests fail calibration")


def test_plans_that_adopt_the_true_belief_return_q_star():
    """In the maze an observation and the side fix the belief, so the best plan is optimal."""
    tables = subject(MAZE).task.simulator
    solution = solve_tables(tables)
    returns, firsts = plan_returns(tables, solution, 400, 100)
    beliefs = solution.known.beliefs
    best = np.array([(beliefs @ returns[firsts == a].T).max(1) for a in range(3)]).T
    q = solution.action_values(beliefs)
    assert best == pytest.approx(q, abs=1e-6)


@pytest.mark.parametrize(("source", "lag"), [(FIRST, None), *in_full((PREVIOUS, 4))])
def test_the_tests_part_the_histories_of_a_card_game_whose_best_actions_differ(source, lag):
    """Worked out by hand: every later answer is right, and this one is if it names the card."""
    task = subject(source).task
    histories = random_histories(task.simulator, 40, 1)[0]
    profiles, q = task.profiles(task.posteriors(histories, 1, 0), BUILD, 0), []
    for h in range(40):
        suits = np.argmax(histories[h][0], axis=1)
        paid = np.arange(len(suits), 52) >= (lag or 0)
        named = np.eye(4)[suits[max(0, len(suits) - lag) if lag else 0]]
        q.append((2 * named - 1) * paid[0] + 0.99 ** np.arange(1, len(paid)) @ paid[1:])
    best, distances = np.array(q) == np.max(q, 1, keepdims=True), profiles.distances(range(40))
    conflict = ~(best[:, None] & best).any(2)
    assert conflict.any() and distances[conflict].min() > 0.2


@pytest.mark.full
def test_minigrids_posterior_is_even_until_the_cue_is_seen():
    env, task = make_environment(MEMORY, {}), subject(MEMORY).task
    seed = next(s for s in range(99) if env.reset(seed=s) and env.unwrapped.agent_pos[0] == 3)
    seen = [env.reset(seed=seed)[0], env.step(0)[0], env.step(0)[0]]  # it turns to face the cue
    posteriors = task.posteriors(logged(MEMORY, (seen[:1], []), (seen, [0, 0])))
    # It starts with the two objects at the end in view, and either cue behind it.
    assert list(posteriors.row(0).values()) == pytest.approx([0.5, 0.5], abs=0.03)
    assert list(posteriors.row(1).values()) == [1]


def test_a_decks_posterior_has_the_seen_cards_and_no_future():
    task, suits = subject(FIRST).task, [2] + [0] * 13 + [1] * 5
    posteriors = task.posteriors(logged(FIRST, (suits, [0] * 18), ([1], [])), 1, 0)
    env, state = task.simulator.session.env, posteriors.states(task.simulator.session.env, 0)[0]
    following = [env.after(state, 2, draw) for draw in uniform(0, range(2000))]
    assert posteriors.lost_at.tolist() == [-1, -1] and all(one.reward > 0 for one in following)
    shares = np.mean([one.observation for one in following], axis=0)
    assert shares == pytest.approx(np.array([0, 8, 12, 13]) / 33, abs=0.03)


def test_the_filter_follows_the_exact_posterior_of_the_current():
    task = compile_custom(TaskSettings(DRIFT, horizon=8, bandwidth=0.05, tests="ordinary")).task
    histories, currents = random_histories(task.simulator, 8, 0)[0], np.linspace(-0.4, 0.4, 801)
    means = task.posteriors(histories, 500, 0).means[:, 1] * task.simulator.scales[1]
    for h, mean in enumerate(means):
        seen, actions = histories[h]
        rowed = np.cumsum([0, *(0.5 * (a - 1) for a in actions)])
        errors = np.ravel(seen) - rowed - np.outer(currents, range(len(seen)))
        exact = np.exp(-np.square(errors / 0.2).sum(1) / 2)
        assert mean == pytest.approx(currents @ exact / exact.sum(), abs=0.06)


class Coin(gymnasium.Env):
    """It shows a place, which gives its reset away, and pays for calling a hidden coin."""

    action_space, observation_space = (
        gymnasium.spaces.Discrete(2),
        gymnasium.spaces.Box(-9, 9, (4,)),
    )

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place, self.coin = self.np_random.uniform(-1, 1, 4), self.np_random.integers(2)
        return self.place, {}

    def step(self, action):
        self.place = self.place + action / 10
        return self.place, float(action == self.coin), False, False, {}


def test_what_no_observation_shows_stays_uncertain():
    task = compiled(Coin, horizon=4, tests="ordinary")
    posteriors = task.posteriors(histories := random_histories(task.simulator, 5, 0)[0], 16, 0)
    for h in range(5):
        states = [one.state[0] for one in posteriors.states(task.simulator.session.env, h)]
        assert np.mean([one["coin"] for one in states]) == 0.5
        place = np.mean([one["place"] for one in states], axis=0)
        assert place == pytest.approx(histories[h][0][-1], abs=0.14)  # the kernel's width


@pytest.mark.full
def test_an_expert_reaches_a_choice_that_random_play_does_not():
    class Far(gymnasium.Env):
        action_space, observation_space = (
            gymnasium.spaces.Discrete(4),
            gymnasium.spaces.Box(-9, 9, (2,)),
        )

        def reset(self, *, seed=None, options=None):
            super().reset(seed=seed)
            self.cell, self.cue, self.noise = 0, self.np_random.integers(2), self.np_random.random()
            return np.array([self.cue + 1, 0]), {}

        def step(self, action):
            chosen = self.cell == 10 and action > 1
            self.cell = min(10, max(0, self.cell + (action == 0) - (action == 1)))
            return (
                np.array([0, self.cell]),
                float(chosen and action - 2 == self.cue),
                chosen,
                False,
                {},
            )

    walks = [([[cue, 0], [0, 1]], [0]) for cue in (1, 2)]
    assert collect(Far, episodes=walks, horizon=15, particles=8).distances([0, 1])[0, 1] > 0.02


@pytest.mark.full
def test_a_wrapper_that_hides_a_card_gets_a_whole_filter():
    env = gymnasium.make(FIRST)
    task = compiled(
        gymnasium.wrappers.TransformObservation(env, lambda suit: suit // 2, None), horizon=3
    )
    own = task.simulator.session.env
    states = task.posteriors(random_histories(task.simulator, 1, 0)[0], 32, 0).states(own, 0)
    assert len({tuple(own.after(s, a, 0.5).reward for a in range(4)) for s in states}) == 2


@pytest.mark.full
def test_logs_of_a_task_that_is_not_finite_lose_their_ending_and_a_far_one_is_named():
    (seen, taken, _) = next(episodes_of(gymnasium.make(PREVIOUS), 1, 99)).values()
    histories = collect(PREVIOUS, episodes=[(seen, taken), (seen[:9], taken[:8])], rollouts=16)
    assert histories.episode(0)[0] == seen[:-1]
    still, jump = (([[0] * 4, [x] * 4], [0]) for x in (0, 8))
    with pytest.raises(
        QpwmError, match=r"episodes\[1\]: no simulated episode came near its obs.* 1"
    ):
        collect(Coin, episodes=[still, jump, ([[0.5] * 4], [])], horizon=3, bandwidth=0.5)


@pytest.mark.full
def test_ordinary_tests_need_a_velocity_that_no_observation_shows():
    task = "popgym-PositionOnlyCartPoleEasy-v0"
    found = encoders.alignments(task, collect(task, 100, seed=3, tests="ordinary"))
    assert found["sufficient"] > found["last observation"] + 0.05 > 0.5 > found["clock"]


@pytest.mark.usefixtures("few_draws")
def test_shared_rollouts_equal_plain_ones():
    task = subject("Pendulum-v1").task
    simulator, env = task.simulator, gymnasium.make("Pendulum-v1").unwrapped
    posteriors = task.posteriors(random_histories(simulator, 6, 0)[0], 64, 0)
    responses, tests = task.profiles(posteriors, BUILD, 0).responses, task.tests
    (whole,) = np.flatnonzero(tests.choices == RETURN)
    for h in np.flatnonzero(~np.isnan(posteriors.paths[:, 0, 1]))[:3]:  # one step makes it certain
        (state,) = {id(one): one for one in posteriors.states(simulator.session.env, h)}.values()
        returns = np.zeros(len(tests.programs))
        for j, (actions, rule) in enumerate(zip(tests.programs, tests.rules, strict=True)):
            env.state, seen = state.state[-1]["state"], state.observation
            for time, action in enumerate(actions):
                if time >= tests.openings[j]:
                    action = np.tanh(np.append(simulator.standardised(seen), 1) @ rule)
                seen, reward, *_ = env.step(np.float32(2 * action))
                returns[j] += 0.99**time * reward
        assert returns[responses[h, whole].argmax()] == pytest.approx(returns.max(), abs=1e-3)


class Deck(gymnasium.Env):
    """Its whole future is drawn at reset."""

    action_space = observation_space = gymnasium.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cards, self.at = self.np_random.integers(2, size=13), 0
        return self.cards[0], {}

    def step(self, action):
        self.at += 1
        return self.cards[self.at], float(action == self.cards[0]), self.at == 12, False, {}


class Redrawn(Deck):
    def redraw_unseen(self):
        self.cards[self.at + 1 :] = self.np_random.integers(2, size=12 - self.at)


@pytest.mark.usefixtures("not_finite")
def test_a_state_that_holds_the_future_is_refused_until_it_is_redrawn():
    sizes = {"count": 20, "horizon": 12, "particles": 8, "rollouts": 16}
    with pytest.raises(QpwmError, match=r"lost \d+ of 20 histories.*redraw_unseen"):
        collect(Deck, **sizes)
    steady = collect(Redrawn(), **sizes)
    assert f"r = {steady.reliability:.2f}" in str(qpwm.score(np.eye(20), steady))
    assert not steady.warnings and collect(TIGER, 20).reliability is None


@pytest.mark.full
def test_noisy_distances_are_refused():
    def noisy(self, action):
        seen, _, *rest = Redrawn.step(self, action)
        luck = self.np_random.random() * (action + self.cards[: self.at].sum())
        return seen, np.sin(1e3 * luck), *rest

    with pytest.raises(QpwmError, match="unreliable: a second estimate has r ="):
        collect(variant(Redrawn, step=noisy), 20, horizon=4, particles=4, rollouts=16)


def test_a_policy_plays_one_episode_at_a_time_on_its_own_observations():
    class Agent:
        def reset(self):
            self.steps = 0

        def act(self, observation):
            assert observation == (0 if self.steps < 2 else self.steps - 1)
            self.steps += 1
            return int(self.steps > 1)

    histories = collect(Corridor, 40, Agent())
    assert max((histories.episode(row) for row in range(40)), key=lambda e: len(e[0])) == (
        [0, 0, 1, 2, 3],
        [0, 1, 1, 1],
    )


def test_logs_come_back_as_they_were_given_less_a_terminal_step(tmp_path):
    whole, short = ([0, 1, 2, 3, 4], [1] * 4), ([0, 0, 1], np.array([0, 1]))
    histories = collect(Corridor, episodes=[whole, short])
    histories.save(tmp_path / "mine.npz")
    for one in (histories, qpwm.load_histories(tmp_path / "mine.npz")):
        assert [one.episode(0), one.episode(1)] == [([0, 1, 2, 3], [1] * 3), ([0, 0, 1], [0, 1])]
    cut = collect(Corridor, 30, episodes=[whole, short])
    for row, source in enumerate(cut.sources):
        seen = cut.episode(row)[0]
        assert seen == (whole, short)[source][0][: len(seen)]


def test_logs_may_be_columns_of_a_table():
    steps = pd.DataFrame({"seen": [0, 1, 2], "taken": [1, 1, 0]}, index=[7, 8, 9])
    log = {"observations": steps["seen"], "actions": steps["taken"][:2]}
    ends = [pd.Series([False, False]), [0.0, 1.0], True]
    histories = collect(Corridor, episodes=[log | {"terminations": one} for one in ends])
    assert list(map(histories.episode, range(3))) == [([0, 1, 2], [1, 1]), *[([0, 1], [1])] * 2]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"observations": pd.DataFrame(np.zeros((3, 3)))}, "observations are a table"),
        ({"actions": pd.DataFrame([[0, 0], [0, 0]])}, "actions are a table"),
        ({"actions": {0: 0, 1: 0}}, "actions must be a list or an array of steps, not a dict"),
        ({"observations": {0: 0, 1: 0, 2: 0}}, "not a dict"),
        ({"actions": np.array(0)}, "list or an array of steps"),
        ({"observations": pd.Series([0, 0, 0])[::-1]}, "index of its observations is out of order"),
        ({"actions": np.ma.masked_array([0, 0], [0, 1])}, "actions are masked"),
        ({"terminations": ["False", "False"]}, "True or False, not 'False'"),
        ({"terminations": [0, np.nan]}, "True or False, not nan"),
        ({"terminations": [True, False]}, r"terminations\[0\] ends it"),
    ],
)
def test_a_log_that_would_be_misread_is_refused(change, message):
    log = {"observations": [0, 0, 0], "actions": [0, 0]} | change
    with pytest.raises(QpwmError, match=rf"episodes\[0\]: .*{message}"):
        collect(Corridor, episodes=[log, ([0], [])])


@pytest.mark.usefixtures("not_finite")
def test_a_table_of_steps_a_gap_and_uneven_parts_are_refused():
    with pytest.raises(QpwmError, match="Split a file or a table of steps"):
        collect(Corridor, episodes=pd.DataFrame({"observations": [0], "actions": [0]}))
    with pytest.raises(QpwmError, match="observation 1 has a missing value"):
        collect(Coin, episodes=[([[0] * 4, [np.nan] * 4], [0])] * 2, horizon=3)
    with pytest.raises(QpwmError, match=r"parts of its observations have \[1, 2\] steps"):
        logs._by_step({"a": [0], "b": [0, 0]})


@pytest.mark.usefixtures("little_work")
def test_logged_vectors_come_back_in_their_own_units():
    given = list(episodes_of(gymnasium.make("Pendulum-v1"), 4, 3))
    histories = collect("Pendulum-v1", episodes=given, horizon=5, tests="ordinary", rollouts=4)
    observations, actions, _ = histories.padded(range(4))
    assert actions[:, 1:] == pytest.approx(np.array([one["actions"] for one in given]), abs=1e-6)
    assert (observations == [one["observations"] for one in given]).all() and not actions[
        :, 0
    ].any()
    assert np.isfinite(qpwm.score(observations[:, -1], histories).baselines["untrained"].iqd)


class Paired(Corridor):
    observation_space = gymnasium.spaces.Tuple(map(gymnasium.spaces.Discrete, (5, 2)))

    def observe(self):
        return self.cell, self.cell % 2


@pytest.mark.parametrize("source", [Paired, *in_full("Blackjack-v1", MEMORY)])
def test_a_minari_dataset_is_a_log(source, tmp_path, monkeypatch):
    import minari
    from minari.data_collector import EpisodeBuffer

    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    env = Paired() if source is Paired else make_environment(source, {})
    given, buffers = list(episodes_of(env, 6, 12 if source is Paired else 4)), []
    for one in given:
        seen, n = one["observations"], len(one["actions"])
        parts = (
            {k: [o[k] for o in seen] for k in seen[0]}
            if source == MEMORY
            else tuple(map(list, zip(*seen, strict=True)))
        )
        ends = [False] * (n - 1) + one["terminations"]
        buffers.append(
            EpisodeBuffer(
                observations=parts,
                actions=one["actions"],
                rewards=[0] * n,
                terminations=ends,
                truncations=[False] * n,
            )
        )
    space = env.observation_space
    if source == MEMORY:  # as Minari's own MiniGrid datasets have it
        space = gymnasium.spaces.Dict(
            dict(space)
            | {"mission": gymnasium.spaces.Text(99, charset=string.ascii_lowercase + " ")}
        )
    with warnings.catch_warnings(action="ignore"):
        dataset = minari.create_dataset_from_buffers(
            "mine-v0",
            buffers,
            observation_space=space,
            action_space=env.action_space,
            data_format="arrow",
        )
    histories = collect(source, episodes=dataset, rollouts=16)
    for row, one in enumerate(given):
        np.testing.assert_equal(
            histories.episode(row)[0], one["observations"][: -1 if one["terminations"][0] else None]
        )


@pytest.mark.parametrize(
    ("task", "bad", "message"),
    [
        (Corridor, ([0, 1, 3], [1, 1]), r"episodes\[1\]: its observation 2 cannot follow"),
        (Corridor, ([1], []), "its observation 0 cannot follow"),
        (Corridor, ([0, 1, 2, 3, 4, 4], [1] * 5), "observation 4 ends the episode"),
        (Corridor, ([0, 1], [1, 1]), "2 observations and 2 actions"),
        (Corridor, ([0, 1], [7]), r"episodes\[1\]: .* has no action 7"),
        (Corridor, ([0, 9], [1]), "has no observation 9"),
        (Corridor, {"obs": [0]}, r"give \(observations, actions\)"),
        *in_full(
            (
                FIRST,
                ([0] * 14, [0] * 13),
                r"episodes\[1\]: no simulated episode reproduced its observation 13",
            )
        ),
    ],
)
def test_a_history_that_the_environment_cannot_produce_is_named(task, bad, message):
    with pytest.raises(QpwmError, match=message):
        collect(task, episodes=[([0], []), bad])


@pytest.mark.parametrize(
    ("task", "arguments", "message"),
    [
        ("GridWorld", {}, "Did you mean 'gridworld'"),
        ("CartPol-v1", {}, "Did you mean: `CartPole`"),
        ("none.pomdp", {}, "There is no file none.pomdp"),
        ("nothing_here:Mine-v0", {}, "not installed"),
        (7, {}, "not a int"),
        ("gridworld", {"count": 1}, "count must be a whole number of at least 2"),
        ("gridworld", {"horizon": 5}, "its own horizon"),
        ("CartPole-v1", {"arguments": {"speed": 1}}, "cannot be made from the task's arguments"),
        (Corridor, {"policy": lambda seen: 5}, "policy gave a wrong action"),
        (Corridor, {"policy": int, "episodes": []}, "not both"),
        (Corridor, {"tests": "plain"}, "tests cannot be 'plain'"),
    ],
)
def test_bad_arguments_name_the_cause(task, arguments, message):
    with pytest.raises(QpwmError, match=message):
        collect(task, **arguments)


def test_only_what_must_come_out_the_same_is_cached(tmp_path, monkeypatch):
    monkeypatch.setenv("QPWM_CACHE", str(kept := tmp_path / "cache"))
    tiger = shutil.copy(TIGER, tmp_path)
    first = collect(tiger, 30)
    with monkeypatch.context() as broken:
        broken.setattr(module, "with_beliefs", None)
        assert collect(tiger, 30).episode(3) == first.episode(3)
    next(kept.iterdir()).write_text("damaged")
    assert (collect(tiger, 30).distances(range(30)) == first.distances(range(30))).all()
    collect(tiger, 30, seed=1)
    Path(tiger).write_text(Path(tiger).read_text().replace("0.85", "0.7").replace("0.15", "0.3"))
    collect(tiger, 30)
    collect(Corridor, 30)
    lake = type(gymnasium.make("FrozenLake-v1").unwrapped)
    spec = gymnasium.envs.registration.EnvSpec("Mine-v0", lambda: lake(None, ["SG"], None, False))
    monkeypatch.setitem(gymnasium.registry, "Mine-v0", spec)
    assert cache_path(RequestedTask("Mine-v0", {}, None, "control"), {}) is None
    assert len(list(kept.iterdir())) == 3


WITHOUT_EXTRAS = """
import sys
class Absent:
    def find_spec(name, *_):
        if name in "pandas pyarrow snakemake jinja2 minigrid".split():
            raise ModuleNotFoundError(name=name)
sys.meta_path.insert(0, Absent)
import qpwm
histories = qpwm.collect(sys.argv[1], 25)
score = qpwm.score(histories.padded(range(25))[0].sum(1), histories)
score.plot()
print(score)
"""


def test_it_needs_none_of_the_extras():
    command = [sys.executable, "-c", WITHOUT_EXTRAS, TIGER]
    assert "Geometry:" in subprocess.check_output(command, text=True)

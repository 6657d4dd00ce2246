"""Any Gymnasium environment: its state, its spaces, its copy, and the silent faults."""

from collections import deque
from dataclasses import dataclass
from threading import Lock
from types import SimpleNamespace

import gymnasium
import numpy as np
import pandas as pd
import pytest
import torch
from gymnasium import spaces

from qpwm import QpwmError
from qpwm.plugins import checksum, files_of
from qpwm.study.agent.models.features import features, fit_features
from qpwm.tasks.custom import compile_custom
from qpwm.tasks.episodes import play, random_play
from qpwm.tasks.gym.checking import checked
from qpwm.tasks.gym.environment import Environment
from qpwm.tasks.gym.sources import lent
from qpwm.tasks.gym.spaces import Actions, Observations
from qpwm.tasks.settings import TaskSettings


class Corridor(gymnasium.Env):
    """Five cells, of which the last pays."""

    action_space, observation_space = spaces.Discrete(2), spaces.Discrete(5)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cell = 0
        return self.observe(), {}

    def step(self, action):
        self.cell = max(0, self.cell + 2 * action - 1)
        return self.observe(), self.pay(), self.cell == 4, False, {}

    def observe(self):
        return self.cell

    def pay(self):
        return float(self.cell == 4)


def with_state(pack, unpack, base=Corridor):
    methods = {
        "get_state": lambda env: pack(env.cell),
        "set_state": lambda env, s: setattr(env, "cell", unpack(s)),
    }
    return type("Stated", (base,), methods)


def compiled(task, **settings):
    with lent(task) as source:
        return compile_custom(TaskSettings(source, **{"horizon": 12} | settings)).task


def is_the_corridor(task):
    tables = task.simulator
    return (tables.n_states, tables.reward.sum(), tables.terminal.sum()) == (5, 1, 1)


@dataclass(slots=True)
class Slotted:
    cell: int


class Careless:
    def __init__(self, cell):
        self.cell = cell

    def __eq__(self, other):
        return True

    def __hash__(self):
        return 0


@pytest.mark.parametrize(
    ("pack", "unpack"),
    [
        (lambda cell: torch.tensor([cell]), int),
        (
            lambda cell: {"at": (torch.tensor(float(cell), requires_grad=True),)},
            lambda s: int(s["at"][0].item()),
        ),
        (Slotted, lambda s: s.cell),
        (Careless, lambda s: s.cell),
        (lambda cell: deque([cell]), lambda s: s[0]),
        (lambda cell: pd.Series([cell]), lambda s: int(s[0])),
        (lambda cell: np.array([[cell], None], object), lambda s: s[0][0]),
        (
            lambda cell: np.eye(5000, 1, -2000 - cell),
            lambda s: int(s.argmax()) - 2000,
        ),  # repr hides it
        (lambda cell: bytearray([cell]), lambda s: s[0]),
    ],
)
def test_a_state_of_any_type_is_compared_by_value(pack, unpack):
    assert is_the_corridor(compiled(with_state(pack, unpack)))


def test_a_state_that_has_no_value_is_refused():
    with pytest.raises(
        QpwmError, match=r"holds a lock \(from thread\), which can be neither copied nor compared"
    ):
        compiled(with_state(lambda cell: (cell, Lock()), lambda s: s[0]))


@pytest.mark.parametrize("name", ["np_random", "mine", "legacy"])
@pytest.mark.parametrize("stated", [True, False])
def test_a_generator_in_the_state_is_chance_and_no_state(name, stated):
    class Slippery(Corridor):
        def __init__(self):
            self.mine, self.legacy = np.random.default_rng(), np.random.RandomState()

        def step(self, action):
            return super().step(action * (getattr(self, name).random() < 0.75))

    if stated:
        Slippery.get_state = lambda env: (env.cell, getattr(env, name))
        Slippery.set_state = lambda env, s: (setattr(env, "cell", s[0]), setattr(env, name, s[1]))
    tables = compiled(Slippery).simulator
    assert tables.n_states == 5 and sorted(tables.transition.row(1).values()) == pytest.approx(
        [0.25, 0.75], abs=0.03
    )


@pytest.mark.parametrize("tests", ["ordinary", "control"])
def test_a_dict_is_read_by_its_keys_in_whatever_order(tests):
    class Boat(gymnasium.Env):
        action_space, observation_space = spaces.Discrete(2), spaces.Box(-999, 999, (1,))

        def reset(self, *, seed=None, options=None):
            super().reset(seed=seed)
            self.at = {"x": self.np_random.random(), "y": 100.0}
            return [self.at["x"]], {}

        def step(self, action):
            self.at = {"y": self.at["y"], "x": self.at["x"] + 1}
            return [self.at["x"]], action, False, False, {}

        def get_state(self):
            return self.at

        def set_state(self, state):
            self.at = state

    with lent(Boat) as source:
        simulator = compile_custom(TaskSettings(source, horizon=3, tests=tests)).task.simulator
        seen = play(simulator, random_play(simulator, 0), 1, 0).histories.observations
    assert np.diff(seen[:, 0]) == pytest.approx([1, 1, 1])


class Counting(Corridor):
    """Random, so that a walk takes many thousand steps."""

    count = 0

    def reset(self, **given):
        self.count = 0
        return super().reset(**given)

    def step(self, action):
        self.tick()
        seen, reward, ended, *rest = super().step(action + 0 * int(self.np_random.integers(2)))
        return seen, reward, ended or self.count >= 5000, *rest

    def tick(self):
        self.count += 1


def test_a_counter_outside_the_state_ends_nothing():
    assert is_the_corridor(compiled(with_state(int, int, Counting)))


def test_a_counter_that_cannot_be_put_back_is_refused():
    class Elsewhere(Counting):
        def reset(self, **given):
            return Corridor.reset(self, **given)

        def tick(self):
            Elsewhere.count += 1

    with pytest.raises(QpwmError, match="does not repeat itself"):
        compiled(with_state(int, int, Elsewhere))


@pytest.mark.parametrize(
    ("space", "seen"),
    [
        (spaces.Discrete(3, start=1), 0),
        (spaces.Discrete(3), -1),
        (spaces.Discrete(3), 1.5),
        (spaces.MultiDiscrete([2, 2]), [2, 0]),
        (spaces.Dict(a=spaces.Tuple([spaces.Discrete(2, start=5)])), {"a": (4,)}),
    ],
)
def test_an_observation_outside_its_space_is_refused(space, seen):
    with pytest.raises(QpwmError, match="it is not in"):
        Observations("mine", space).flat(seen)


def test_flat_observations_are_gymnasiums_and_turn_back():
    space = spaces.Dict(
        b=spaces.Tuple(
            [spaces.Discrete(3, start=-1), spaces.MultiDiscrete([[2, 3]], start=[[1, 1]])]
        ),
        a=spaces.Box(0, 9, (2, 2), np.uint8),
        c=spaces.MultiBinary(3),
        d=spaces.Text(4),
        seed=0,
    )
    ours = Observations("mine", space)
    for seen in (space.sample() for _ in range(10)):
        assert ours.flat(seen).tolist() == spaces.flatten(space, seen).tolist()
        np.testing.assert_equal(ours.native(ours.flat(seen)), seen)


def test_large_whole_numbers_stay_apart_all_the_way_to_the_model():
    class Far(Corridor):
        observation_space = spaces.Box(0, 2**40, (1,), np.int64)

        def observe(self):
            return np.array([2**30 + self.cell])

    bank = compiled(Far).simulator.observations
    assert (bank[:, 0] - 2**30).tolist() == [0, 1, 2, 3, 4]
    seen = features(torch.tensor(bank), fit_features("standardised", bank, np.arange(5)))
    assert seen.diff(dim=0).ravel().tolist() == pytest.approx([0.5**0.5] * 4)


def test_a_reward_may_be_an_array_of_one_number():
    assert is_the_corridor(
        compiled(type("A", (Corridor,), {"pay": lambda env: np.array([env.cell == 4]) * 1.0}))
    )
    with pytest.raises(QpwmError, match="not one number"):
        compiled(type("A", (Corridor,), {"pay": lambda env: np.ones(2)}))


def test_a_copy_carries_its_wrappers_state_and_keeps_the_time_limit_apart():
    stacked = gymnasium.wrappers.FrameStackObservation(
        gymnasium.wrappers.TimeLimit(Corridor(), 3), 2
    )
    assert is_the_corridor(compiled(Corridor))
    # Each cell with the one before it: two ways into each of 0 to 2, and one into 3 and 4.
    tables = compiled(stacked).simulator
    assert (tables.n_states, tables.horizon) == (8, 3)


def test_a_copy_that_is_not_faithful_is_refused():
    class Hidden(Corridor):
        """Its cell is where no attribute shows it."""

        cell = property(lambda _: outside[0], lambda _, cell: outside.__setitem__(0, cell))

    class Seldom(Corridor):
        def __init__(self):
            self.found = []

        def step(self, action):
            if self.np_random.random() < 3e-4:
                self.found.append("gold")
            return super().step(action)

    outside = [0]
    with pytest.raises(QpwmError, match=r"omits something.*add get_state"):
        compiled(Hidden)
    with pytest.raises(QpwmError, match="its attribute 'found' changes too seldom"):
        compiled(Seldom)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"action_space": spaces.Box(-np.inf, np.inf)}, "a Box of floats with bounds"),
        ({"action_space": spaces.MultiDiscrete([40, 40])}, "1,600 combinations"),
        ({"observation_space": spaces.Sequence(spaces.Discrete(2))}, "of one size"),
    ],
)
def test_a_space_that_cannot_work_is_refused_before_anything_is_run(changes, message):
    with pytest.raises(QpwmError, match=message):
        compiled(type("A", (Corridor,), changes | {"reset": None}))


def test_several_choices_are_numbered_and_a_vector_is_scaled():
    several = Actions("mine", spaces.MultiDiscrete([2, 3], start=[1, 0]))
    assert len(several) == 6 and several.native(5).tolist() == [2, 2] and several.ours([1, 1]) == 1
    vector = Actions("mine", spaces.Box(np.float32([0, -4]), np.float32([1, 4])))
    assert vector.native([0, 0.5]).tolist() == [0.5, 2] and vector.ours([1, -2]).tolist() == [
        1,
        -0.5,
    ]


def test_the_files_that_a_task_imports_are_watched(tmp_path):
    texts = {
        "task.py": "import numpy, helper\ndef f():\n    from pack.inner import x",
        "helper.py": "import task",
        "pack/__init__.py": "",
        "pack/inner.py": "from . import deep",
        "pack/deep.py": "",
        "unused.py": "",
    }
    (tmp_path / "pack").mkdir()
    for name, text in texts.items():
        (tmp_path / name).write_text(text)
    before = checksum(source := f"{tmp_path}/task.py:f")
    assert {path.relative_to(tmp_path).as_posix() for path in files_of(source)} == set(texts) - {
        "unused.py"
    }
    (tmp_path / "pack/deep.py").write_text("x = 1")
    assert checksum(source) != before


@pytest.mark.parametrize(
    "counter",
    [lambda: np.zeros(1, int), lambda: {0: np.int64(0)}, lambda: [0]],
    ids=["array", "dict", "list"],
)
def test_a_counter_of_any_kind_outside_the_state_never_runs_on(counter):
    class Counting(with_state(int, int)):
        def reset(self, **options):
            self.helper = SimpleNamespace(count=counter())
            return super().reset(**options)

        def step(self, action):
            self.helper.count[0] += 1
            seen, reward, ended, *rest = super().step(action * (self.np_random.random() < 0.9))
            return seen, reward, ended or self.helper.count[0] == 5000, *rest

    assert compiled(Counting).simulator.terminal.sum() == 1


def test_a_counter_whose_holder_is_replaced_never_runs_on():
    class Counting(with_state(int, int)):
        def reset(self, **options):
            self.info = {"steps": 0}
            return super().reset(**options)

        def step(self, action):
            self.info = {"steps": self.info["steps"] + 1}
            seen, reward, ended, *rest = super().step(action * (self.np_random.random() < 0.9))
            return seen, reward, ended or self.info["steps"] == 5000, *rest

    assert compiled(Counting).simulator.terminal.sum() == 1


@pytest.mark.parametrize("kind", [list, lambda one: SimpleNamespace(x=one[0])])
def test_an_environments_constants_are_never_written_into(kind):
    goals = [kind([i, 0]) for i in range(4)]

    class Aimed(with_state(int, int)):
        def reset(self, **options):
            self.goal = goals[self.np_random.integers(4)]
            return super().reset(**options)

    with lent(Aimed) as source:
        checked(Environment(source, {}), 5)
    assert goals == [kind([i, 0]) for i in range(4)]


def test_a_wrapper_that_remembers_is_copied_around_get_state():
    own, copied = (
        compiled(gymnasium.wrappers.FrameStackObservation(env(), 2)).simulator
        for env in (with_state(int, int), Corridor)
    )
    assert (own.observations == copied.observations).all() and len(own.observations) > 5


def test_a_legacy_generators_spare_normal_is_not_carried_over():
    class Legacy(Corridor):
        def __init__(self):
            self.rng = np.random.RandomState(0)

        def step(self, action):
            return super().step(action * (self.rng.randn() < 1))

    assert compiled(Legacy).simulator.n_states == 5


def test_packages_that_import_each_other_are_watched_once(tmp_path):
    for own, other in ["ab", "ba"]:
        (tmp_path / own).mkdir()
        (tmp_path / own / "m.py").write_text(f"from ..{other} import m")
    assert len(files_of(f"{tmp_path}/a/m.py:Env")) == 2

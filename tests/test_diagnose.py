"""`qpwm.diagnose`, on agents whose faults are known."""

import json
import subprocess
import sys
from functools import cache, partial

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium import spaces

import qpwm
from qpwm import QpwmError
from qpwm.plugins import load_object
from tests import cues
from tests.cues import Cue, variant
from tests.running import ROOT, in_full
from tests.scripted import Constant, Rememberer

diagnose = partial(qpwm.diagnose, progress=False, steps=12_000)
EXAMPLES, CARDS = ROOT / "examples/diagnose", "popgym-RepeatPreviousEasy-v0"
Long = variant(delay=9)


@cache
def reset_agents_report():
    return diagnose(Rememberer(reset_every=6), Long)


@pytest.mark.parametrize("task, walk", [(Long, 0), (cues.Corridor, 2)])
@pytest.mark.parametrize(
    "fault, verdict",
    [({}, "sound"), ({"blind": True}, "not-stored"), ({"heedless": True}, "unused")],
)
def test_each_fault_gets_its_verdict(task, walk, fault, verdict):
    report = diagnose(Rememberer(walk=walk, **fault), task)
    assert (report.verdict, report.lost_after, report.notes) == (verdict, None, [])
    assert (report.stored.value > 0.9) == (verdict != "not-stored")
    assert (report.swap_cost.low > 0.1) == (verdict == "sound")


def test_a_sound_agents_figures_are_those_worked_out_on_paper():
    report = diagnose(Rememberer(), Long, steps=80_000)
    assert report.delay == 9 and report.used.value == report.mean_return.value == 1
    for half in report.at_stake, report.swap_cost, report.wipe_costs[0], report.wipe_costs[4]:
        assert half.low <= 0.5 <= half.high < half.low + 0.2
    assert report.wipe_costs[9] == (0, 0, 0)  # before the cue, there is nothing to wipe


def test_a_reset_is_found_to_the_step():
    report = reset_agents_report()
    assert (report.verdict, report.lost_after, report.resets) == ("lost", 6, [6])
    assert "dropped at step 6" in str(report) and len(str(report).splitlines()) <= 24
    (curves,) = report.curves
    assert [round(curves.state[before].value) for before in (9, 4, 3, 0)] == [1, 1, 0, 0]
    assert [round(curves.observation[before].value) for before in (9, 8, 0)] == [1, 0, 0]


@pytest.mark.full
def test_also_between_the_steps_that_a_long_trace_reads():
    assert diagnose(Rememberer(reset_every=23), variant(delay=60), steps=80_000).lost_after == 23


class Varying(Cue):
    def reset(self, *, seed=None, options=None):
        found = super().reset(seed=seed)
        self.delay = self.np_random.integers(5, 12)
        return found


def test_and_when_the_delay_varies():
    assert diagnose(Rememberer(reset_every=4), Varying).lost_after == 4


def test_a_cue_that_fades_is_lost_with_no_reset():
    report = diagnose(Rememberer(fade=0.3), Long)
    assert report.verdict == "lost" and 2 <= report.lost_after <= 4 and not report.notes


def test_a_state_that_is_never_passed_on_is_named():
    class Unpassed(Rememberer):
        def step(self, state, *rest):
            return super().step(self.initial(), *rest)

    report = diagnose(Unpassed(), Long)
    assert (report.verdict, report.lost_after) == ("lost", 1) and "every step" in report.notes[0]


def test_so_is_one_that_never_changes():
    report = diagnose(Constant(0), Cue)
    assert report.verdict == "not-stored" and "never changes" in report.notes[0]


class Leaky(Rememberer):
    """Adds to the very array that `initial` gives."""

    def __init__(self, kept):
        super().__init__()
        self.total, self.kept = np.zeros(1), kept

    def initial(self):
        return super().initial(), self.total

    def step(self, state, observation, *rest):
        state[1][:] = self.kept * state[1] + observation[0]
        inner, action = super().step(state[0], observation, *rest)
        return (inner, state[1]), action


class Noisy(Rememberer):
    rng = np.random.default_rng(0)

    def step(self, *turn):
        state, action = super().step(*turn)
        return state | {"cue": state["cue"] + self.rng.normal(0, 0.001)}, action


@pytest.mark.parametrize(
    "agent, leaks", [(Leaky(0.5), True), (Leaky(0.99), True), (Noisy(), False)]
)
def test_and_one_that_leaks_between_episodes(agent, leaks):
    assert ("leaks" in str(diagnose(agent, Cue, steps=3000))) == leaks


class Shown(Cue):
    def shown(self):
        return np.float32([2 * self.cue - 1, self.time == self.delay])


class Lucky(Cue):
    def pay(self, action, last):
        return float(last and action == self.np_random.integers(2))


class Unlit(Cue):
    def shown(self):
        return np.float32([0, self.time == self.delay])


def limited(task):
    return lambda: gymnasium.wrappers.TimeLimit(task(), 30)


@pytest.mark.parametrize(
    "agent, task, verdict, words",
    [
        (Rememberer(), Shown, "not-needed", "earn all that there is"),
        (Rememberer(), Lucky, "not-needed", "is luck"),
        (Rememberer(), Unlit, "not-reached", "never sees"),
        (Constant(0), limited(cues.Corridor), "not-reached", "pays in random play"),
        (Constant(0), variant(pay=lambda *_: 0.0), "not-reached", "never comes to a choice"),
    ],
)
def test_where_memory_shows_no_worth_the_reason_is_given(agent, task, verdict, words):
    report = diagnose(agent, task, steps=30_000)
    assert report.verdict == verdict and words in report.sentence and report.at_stake is None
    with pytest.raises(QpwmError, match="no memory to plot"):
        report.plot()


def test_a_sound_agent_is_not_blamed_for_its_luck():
    unreliable = variant(
        pay=lambda s, a, last: float(last and (a == s.cue) == (s.np_random.random() < 0.85))
    )
    assert diagnose(Rememberer(), unreliable, steps=30_000).verdict == "sound"


class Late(Long):
    """The right choice costs a toll at once, and pays 20 steps later."""

    def step(self, action):
        toll = self.time == self.delay and action == self.cue
        self.won, self.time = toll or (self.time > 0 and self.won), self.time + 1
        return self.shown(), self.won * (self.time == 30) - 0.3 * toll, self.time == 30, False, {}


@pytest.mark.parametrize("fault, verdict", [({}, "sound"), ({"reset_every": 4}, "lost")])
def test_a_choice_is_found_and_followed_however_late_it_pays(fault, verdict):
    assert diagnose(Rememberer(**fault), Late, steps=40_000).verdict == verdict


def test_a_tiny_cost_at_every_step_does_not_hide_the_choice():
    task = variant(delay=20, pay=lambda s, a, last: (last and a == s.cue) - 0.001 * a)
    assert diagnose(Rememberer(reset_every=4), task, steps=30_000).lost_after == 4


class TwoCues(Cue):
    """Bits at steps 0 and 3, which are asked for at steps 7 and 8."""

    delay = 8

    def shown(self):
        self.cue = self.np_random.integers(2) if self.time == 3 else self.cue
        self.first = self.first if self.time else self.cue
        return np.float32([(2 * self.cue - 1) * (self.time in (0, 3)), self.time >= 7])

    def pay(self, action, last):
        return float(self.time >= 7 and action == (self.cue if last else self.first))


def test_an_agent_that_keeps_one_cue_of_two_is_not_sound():
    class First(Rememberer):
        def step(self, state, seen, *rest):
            return super().step(state, seen * [state["time"] == 0, 1], *rest)

    assert diagnose(First(), TwoCues, steps=20_000).verdict == "not-stored"


class Wandering(Varying):
    """The cue comes at any of the first five steps."""

    def reset(self, *, seed=None, options=None):
        self.shown_at = np.random.default_rng([seed or 0, 1]).integers(5)
        return super().reset(seed=seed)

    def shown(self):
        return np.float32(
            [(2 * self.cue - 1) * (self.time == self.shown_at), self.time == self.delay]
        )

    delay = 99


def test_a_cue_is_traced_wherever_it_comes():
    class Brief(Rememberer):
        """Keeps the last two observations."""

        def initial(self):
            return np.zeros(2)

        def step(self, state, seen, *_):
            return np.r_[seen[0], state[0]], 0

    report = diagnose(Brief(), Wandering, steps=20_000)
    assert (report.lost_after, report.curves[-1].axis) == (2, "steps after the cue")


class Doors(Cue):
    """After the cue it must face the right door, and enter it. Each step costs a little."""

    action_space, delay = spaces.Discrete(3), 2

    def step(self, action):
        if self.time < self.delay:
            self.time, self.facing = self.time + 1, -1
        elif action < 2:
            self.facing = action
        elif self.facing >= 0:
            return self.shown(), float(self.facing == self.cue), True, False, {}
        return (
            np.float32([0, (self.time == self.delay) * (2 + self.facing) / 3]),
            -0.001,
            False,
            False,
            {},
        )


def test_an_agent_that_undoes_a_wrong_action_is_judged_by_swaps():
    class Stubborn(Rememberer):
        def step(self, state, seen, *rest):
            state, door = super().step(state, seen, *rest)
            return state, 2 if round(3 * seen[1]) - 2 == door else door

    report = diagnose(Stubborn(), limited(Doors))
    assert report.verdict == "sound" and report.at_stake.value > 0.1 and report.stored is None


def test_thin_evidence_is_unclear():
    assert diagnose(Rememberer(heedless=True), Long, steps=500).verdict == "unclear"


class Steering(Cue):
    action_space = spaces.Box(-2, 2, (1,))

    def pay(self, action, last):
        return -float(last * (action[0] - 1.5 * self.cue) ** 2)


def test_an_action_that_is_a_vector_is_judged_as_it_was_given():
    class Steerer(Rememberer):
        def step(self, *turn):
            state, named = super().step(*turn)
            return state, torch.tensor([1.5 * named], requires_grad=True)

    assert diagnose(Steerer(), Steering).verdict == "sound"
    with pytest.raises(QpwmError, match=r"the action \[3.0\] at step 0"):
        diagnose(Constant([3.0]), Steering)


class Batched(Rememberer):
    widest = 0

    def step_many(self, *turns):
        self.widest = max(self.widest, len(turns[0]))
        return zip(*map(self.step, *turns), strict=True)


@pytest.mark.parametrize("task", [cues.Corridor(), *in_full(cues.Corridor)])
def test_batches_change_no_reading(task):
    batched = Batched(walk=2)
    one, many = (diagnose(agent, task, steps=80_000) for agent in (Rememberer(walk=2), batched))
    assert batched.widest == 32 and (one.at_stake, one.curves) == (many.at_stake, many.curves)


class Tired(Rememberer):
    def step(self, state, *rest):
        return super().step(state, *rest) if state["time"] < 3 else 1 / 0


def test_a_subclass_that_changes_step_is_played_by_it():
    forgetful = variant(Batched, step=lambda self, *_: (self.initial(), 0))()
    assert diagnose(forgetful, Cue).verdict == "not-stored" and not forgetful.widest


class Growing(Constant):
    def step(self, state, *_):
        return np.r_[state, 0], 0


@pytest.mark.parametrize(
    "agent, message",
    [
        (Tired(), r"raised ZeroDivisionError.* at step 3 of the episode with seed \d+"),
        (type("Both", (Batched, Tired), {})(), "raised ZeroDivisionError.* at step 3"),
        (Constant(7), r"the action 7 at step 0 .* not in Discrete\(2\)"),
        (Growing(0), "4 numbers at step 1"),
        (type("Lost", (Constant,), {"initial": lambda _: [np.nan]})(0), "NaN .* at step 0"),
        (type("Short", (Constant,), {"step": lambda *_: 0})(0), r"return \(state, action\)"),
        (Rememberer, "Give an instance"),
        (print, "must be a RecurrentPPO, or have the methods"),
    ],
)
def test_a_broken_agent_is_named_with_its_step(agent, message):
    with pytest.raises(QpwmError, match=message):
        diagnose(agent, Cue, steps=3000)


def test_a_task_that_does_not_repeat_itself_is_refused():
    class Alternating(Cue):
        cue = 0

        def reset(self, **_):
            self.cue, self.time = 1 - self.cue, 0
            return self.shown(), {}

    with pytest.raises(QpwmError, match="does not repeat itself"):
        diagnose(Rememberer(), Alternating)


def test_a_notebook_shows_the_print_and_the_plot(tmp_path):
    report = reset_agents_report()
    assert "<svg" in (page := report._repr_html_()) and "loses it 6 steps later" in page
    (axes,) = report.plot(tmp_path / "it.png").axes
    assert axes.get_xlabel() == "steps before the choice" and (tmp_path / "it.png").exists()


def test_the_command_prints_json_and_needs_no_torch(tmp_path):
    program = "import sys; from qpwm.cli.main import main\ntry: main()\n"
    program += "finally: assert 'torch' not in sys.modules"
    words = "diagnose", f"{EXAMPLES}/frame_stack.py:agent", CARDS, "--json", "--steps=20000"
    report = json.loads(subprocess.check_output([sys.executable, "-c", program, *words]))
    assert (report["verdict"], report["delay"], report["used"]["value"]) == ("sound", 3, 1)


def by_lstm(embed, lstm):
    return lambda suits: lstm(embed(torch.tensor(suits)))[0][-1]


def by_scan(weights, gru, suits):
    import jax

    return jax.lax.scan(partial(gru, weights), np.zeros(32, np.float32), np.array(suits))[0]


@pytest.mark.parametrize("name", ["cleanrl_lstm", *in_full("torchrl_lstm", "jax_gru")])
def test_an_example_steps_as_its_framework_does_and_is_not_called_sound(name):
    torch.manual_seed(0)
    take = lambda part: load_object(f"{EXAMPLES / name}.py:{part}")  # noqa: E731
    agent, suits = take("agent"), [0, 3, 1, 1, 2]
    state, action = agent.initial(), None
    for suit in suits:
        state, action = agent.step(state, suit, action, 0)
    if name == "cleanrl_lstm":
        found, due = state[0], by_lstm(agent.model.network, agent.model.lstm)(suits).detach()
    elif name == "torchrl_lstm":
        whole = by_lstm(take("encoder").module, take("lstm").lstm)
        found, due = state["recurrent_state_h"], whole(suits).detach()
    else:
        found, due = state, by_scan(agent.weights, take("gru"), suits)
    assert np.ravel(found) == pytest.approx(np.ravel(due), abs=1e-5)
    report = diagnose(agent, CARDS)
    assert report.verdict in ("lost", "unused") and report.used.high < 0.3

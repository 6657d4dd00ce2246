"""The memory score, on encoders whose quality is known."""

# ruff: noqa: F811 (the imported fixtures)

from functools import cache, partial

import gymnasium
import numpy as np
import pytest
import torch
from scipy.stats import ortho_group

import qpwm
from benchmarks import encoders
from tests import cues
from tests.cues import Cue, variant
from tests.running import FULL, in_full
from tests.shortcuts import few_draws, few_seeds, not_finite  # noqa: F401

collect = partial(qpwm.collect, progress=False, beliefs=False)
Corridor = variant(delay=10)


@cache
def corridor():
    return collect(Corridor, 600)


def memory(latents, histories):
    return qpwm.score(latents, histories).memory


def noise(histories, size=16):
    return np.random.default_rng(0).normal(size=(len(histories), size))


def assert_only_memory_scores(histories, perfect=encoders.first_observation, short=2):
    assert memory(perfect(histories), histories) >= 0.8
    recoded = np.tanh(encoders.state(histories) @ noise(encoders.state(histories).T))
    forgetful = recoded, encoders.clock(histories), encoders.window(histories, short)
    for latents in (*forgetful, noise(histories)):
        assert abs(memory(latents, histories)) <= 0.15


@pytest.mark.parametrize(
    "task",
    [
        *(cues.Penalty, cues.Match),
        *in_full(cues.Masked, cues.Fee, cues.RareLoss, cues.DefaultSeed),
        *in_full(Cue, cues.Dense, cues.Corridor, variant(chance=0.1), variant(delay=60)),
    ],
)
def test_forks_alone_tell_a_cue_from_all_that_forgets(task):
    assert_only_memory_scores(collect(task, None if FULL else 400))


@pytest.mark.parametrize("task", [variant(delay=30), *in_full(cues.Penalty, cues.Masked)])
def test_so_do_exact_beliefs(few_draws, task):
    histories = collect(task, beliefs=True)
    assert histories.exact
    assert_only_memory_scores(histories)


def test_a_task_that_is_not_finite_gets_forks_beside_its_beliefs(not_finite):
    histories = collect(Cue, 100, beliefs=True, particles=16, rollouts=16)
    score = qpwm.score(encoders.first_observation(histories), histories)
    assert not histories.exact and score.memory == 1 and score.alignment > 0.5


def maze():
    return gymnasium.make("minigrid:MiniGrid-MemoryS7-v0", agent_view_size=3)


@pytest.mark.parametrize(
    "task, perfect, short",
    [
        *in_full(
            ("popgym-RepeatPreviousEasy-v0", partial(encoders.window, size=4), 3),
            ("popgym-RepeatFirstEasy-v0", encoders.first_observation, 2),
            ("popgym-RepeatPreviousMedium-v0", partial(encoders.window, size=32), 31),
            ("popgym-CountRecallEasy-v0", encoders.counts, 2),
            ("popgym-PositionOnlyCartPoleEasy-v0", encoders.position_and_velocity, 1),
            (maze, encoders.maze_cue, 2),
        ),
    ],
)
def test_and_on_benchmarks(task, perfect, short):
    assert_only_memory_scores(collect(task), perfect, short)


@pytest.mark.parametrize(
    "task, perfect",
    in_full(
        ("popgym-RepeatFirstEasy-v0", encoders.first_observation),
        ("popgym-RepeatPreviousEasy-v0", partial(encoders.window, size=4)),
        ("popgym-RepeatPreviousMedium-v0", partial(encoders.window, size=32)),
        ("popgym-CountRecallEasy-v0", encoders.counts),
        (maze, encoders.maze_marginals),
    ),
)
def test_and_on_benchmarks_with_beliefs(task, perfect):
    assert_only_memory_scores(collect(task, beliefs=True), perfect)


def test_turning_scaling_and_shifting_a_latent_changes_nothing():
    cue = encoders.first_observation(histories := corridor())[:, :1]
    latents = cue * [1, 0, 0] + noise(histories, 3) * [1.0, 0.5, 2.0]
    moved = 1e4 * latents @ ortho_group.rvs(3, random_state=0) + 7
    assert 0.4 < memory(latents, histories) < 0.8
    assert memory(moved, histories) == pytest.approx(memory(latents, histories), abs=0.01)


def test_a_cue_is_found_among_63_axes_of_noise():
    cue = encoders.first_observation(histories := corridor())[:, :1]
    assert (
        memory(np.c_[cue, noise(histories, 63)] @ ortho_group.rvs(64, random_state=0), histories)
        > 0.9
    )


def test_the_faint_trace_in_an_untrained_lstm_does_not_count():
    observations, _, lengths = (histories := corridor()).padded(rows := range(600))
    torch.manual_seed(0)
    states, _ = torch.nn.LSTM(2, 64, batch_first=True)(torch.tensor(observations))
    latents = states[rows, lengths - 1].detach()
    deciding = latents[lengths == 11].double().numpy()
    assert len(np.unique(deciding.round(6), axis=0)) == 2  # so the trace is there
    assert abs(memory(latents, histories)) < 0.2


@pytest.mark.parametrize("share", [0.6, *in_full(0, 0.3)])
def test_the_interval_covers_the_share_of_cues_that_a_latent_keeps(share):
    covered, runs = 0, 100 if FULL else 20
    for seed in range(runs):
        histories, rng = collect(variant(delay=1), 200, seed=seed), np.random.default_rng(seed)
        cue = encoders.first_observation(histories)[:, :1] * (rng.random((200, 1)) < share)
        latents = cue + rng.normal(0, 0.1, (200, 2))
        low, high = qpwm.score(latents, histories).memory_interval
        covered += low <= share <= high and high - low < 0.8
    assert covered / runs >= (0.9 if FULL else 0.8)


class Shown(Cue):
    def shown(self):
        return np.float32([2 * self.cue - 1, self.time == self.delay])


@pytest.mark.parametrize("beliefs", [False, True])
def test_a_fully_observed_task_says_that_it_needs_no_memory(few_draws, beliefs):
    histories = collect(Shown, 200, beliefs=beliefs)
    score = qpwm.score(encoders.window(histories, 3), histories)
    assert np.isnan([score.memory, score.at_stake, *score.memory_interval]).all()
    assert "need no memory" in str(score)


@pytest.mark.parametrize("task", [cues.HiddenSign, *in_full("FrozenLake-v1", "CartPole-v1")])
def test_what_only_hindsight_knows_is_not_taken_for_memory(task):
    histories = collect(task, None if FULL else 500)
    assert np.isnan(memory(np.c_[encoders.window(histories, 2), noise(histories, 2)], histories))


class Present(cues.HiddenSign):
    """It shows all that its reward depends on, in a way that is hard to learn."""

    others = 3

    def step(self, action):
        self.x = np.sin(20 * self.rest[0])
        return np.float32([0, *self.rest]), *super().step(action)[1:]

    def show(self, x):
        return 0


def test_a_better_reading_of_the_present_is_not_taken_for_memory():
    histories = collect(Present, 400)
    score = qpwm.score(np.sin(20 * encoders.window(histories)[:, 1:2]), histories)
    assert np.isnan(score.memory) and "reading of the present" in " ".join(str(score).split())


def test_nor_is_it_in_a_finite_task_with_many_observations():
    histories = collect(
        "FrozenLake8x8-v1" if FULL else "CliffWalking-v1", 100, beliefs=True, horizon=50
    )
    assert "need no memory" in str(qpwm.score(encoders.window(histories), histories))


class Parity(Cue):
    """The first five steps each show a bit, and the choice is their parity."""

    def shown(self):
        bit = self.np_random.integers(2) * (self.time < 5)
        self.cue = bit ^ (self.cue if self.time else 0)
        return np.float32([bit * (1 + self.time), self.time == self.delay])


def test_a_latent_can_itself_show_that_memory_pays():
    histories = collect(Parity, 100)
    parity = (histories.padded(range(100)).observations[..., 0] > 0).sum(1, keepdims=True) % 2
    assert np.isnan(memory(noise(histories), histories)) and memory(parity, histories) == 1


def test_neither_a_loud_present_nor_one_outlier_hides_a_cue():
    cue = encoders.first_observation(histories := corridor())[:, :1]
    assert memory(np.c_[cue, 1000 * encoders.clock(histories)], histories) == 1
    assert memory(np.c_[cue, 300 * (np.arange(600) == 0)], histories) > 0.95
    assert memory(encoders.window(histories), histories) == 0


def test_a_bandit_is_scored_from_its_rewards():
    histories = collect(
        variant(shown=lambda _: np.float32([0, 0]), pay=lambda s, a, _: a == s.cue), 200
    )
    actions, rewards = histories.padded(rows := range(200)).actions, histories.rewards(rows)
    assert memory(actions[:, 1:2] == rewards[:, 1:2], histories) > 0.6


def test_a_task_whose_choices_are_never_reached_says_so():
    histories = collect(variant(pay=lambda *_: 0.0), 20, steps=500)
    assert "changed the return in 0 of these" in str(qpwm.score(noise(histories), histories))


def test_the_print_leads_with_memory_and_says_what_it_is_measured_against():
    score = qpwm.score(encoders.first_observation(histories := corridor()), histories)
    assert score.at_stake == pytest.approx(0.5, abs=0.06)
    assert np.isnan([score.iqd, score.alignment, score.probe, score.low]).all()
    text = str(score)
    assert text.startswith("Memory 1.00 [1.00, 1.00]") and "whole history" in text
    assert "hindsight" in text and "your policy" not in text and "alignment" not in text
    led = collect(Corridor, 100, policy=lambda seen, rng: rng.integers(2))
    assert "your policy saw only" in str(qpwm.score(encoders.first_observation(led), led))

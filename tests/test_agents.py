"""The agents of examples/agents, at a tiny size. An encoder must equal its agent's own steps."""

import subprocess
import sys
from importlib import import_module

import numpy as np
import pandas as pd
import pytest
import torch

import qpwm
from qpwm.plugins import load_object
from tests.running import ROOT

pytestmark = pytest.mark.full
AGENTS = ROOT / "examples/agents"


@pytest.fixture
def example(monkeypatch):
    monkeypatch.syspath_prepend(AGENTS)
    common = import_module("common")
    histories = qpwm.collect(common.TASK, 20)
    return histories, common.padded(histories)


def run(folder, script, *arguments):
    command = [sys.executable, AGENTS / script, *map(str, arguments)]
    return subprocess.check_output(command, cwd=folder, text=True)


def test_ppos_encoder_gives_the_state_that_the_agent_acts_on(example):
    (histories, (observations, _, lengths)), ppo = example, import_module("recurrent_ppo")
    model = ppo.new_model(0)
    latents = ppo.encode(model.policy, observations, lengths).detach().numpy()
    for row in range(len(histories)):
        state = None
        for observation in histories.episode(row)[0]:
            _, state = model.predict(np.array([observation]), state)
        assert latents[row] == pytest.approx(state[0].ravel(), abs=1e-5)


def test_stress_aligns_ppo_and_the_plot_is_drawn(tmp_path):
    for stress in (0, 5):
        run(tmp_path, "recurrent_ppo.py", "--rounds", 1, "--histories", 20, "--stress", stress)
    plain, stressed = pd.read_csv(tmp_path / "agents.csv").query("steps > 0")["alignment"]
    assert stressed > plain + 0.2
    assert "5 stress" in run(tmp_path, "plot.py") and (tmp_path / "agents.png").exists()


def test_dreamer_trains_and_its_encoder_gives_the_players_state(example, tmp_path, monkeypatch):
    run(tmp_path, "dreamer.py", "--steps", 640, "--histories", 20)
    assert pd.read_csv(tmp_path / "agents.csv")["steps"].max() == 640
    (histories, padded), dreamer = example, import_module("dreamer")
    player = dreamer.load_player(next(tmp_path.rglob("ckpt_640_*.ckpt")))
    latents, sampled = dreamer.encode(player, *padded), player.rssm._representation

    def mode(*inputs, **options):
        logits, state = sampled(*inputs, **options)
        return logits, torch.eye(8)[logits.view(state.shape).argmax(-1)]

    monkeypatch.setattr(player.rssm, "_representation", mode)
    for row in range(len(histories)):
        act, (seen, taken) = dreamer.policy_of(player), histories.episode(row)
        for observation, action in zip(seen, [*taken, 0], strict=True):
            act(observation)
            player.actions = torch.eye(4)[None, [action]]
        assert latents[row, :96] == pytest.approx(player.recurrent_state.ravel(), abs=1e-4)

    agent = load_object(f"{ROOT}/examples/diagnose/dreamer_v3.py:Adapter")(player)
    state = agent.initial()
    for observation, action in zip(seen, [None, *taken], strict=True):
        state, _ = agent.step(state, observation, action, 0)
    assert latents[row, :96] == pytest.approx(state[0].ravel(), abs=1e-4)
    assert qpwm.diagnose(agent, dreamer.TASK, steps=8000).used.high < 0.5

"""A recurrent network's state is a latent as torch returns it, and its outputs are not."""

import numpy as np
import pandas as pd
import pytest
import torch
from torch.testing import assert_close
from typer.testing import CliRunner

import qpwm
from qpwm.cli.main import app
from qpwm.scoring.latents import latent_rows, load_latents, longest

H = 300
STATE = torch.randn(2, 3, H, 4, generator=torch.Generator().manual_seed(0))  # (h, c) of 3 layers
h, c = STATE
TARGETS = torch.cdist(h[0], h[0], p=1)

# Each form, and the arrays [H, Z] that it lays side by side.
FORMS = {
    "one layer": (h[:1], [h[0]]),
    "(h, c)": ((h[0], c[0]), [h[0], c[0]]),
    "[h, c]": ([h[:1], c[:1]], [h[0], c[0]]),
    "(h, c) of layers": ((h, c), [*h, *c]),
    "(h, c) with a projection": ((h[..., :2], c), [*h[..., :2], *c]),
    "(h, c) as one array": (STATE.numpy(), [*h, *c]),
    "(h, c) from numpy": ((h.numpy(), c.numpy()), [*h, *c]),
}
BARE_LAYERS = {"layers": (h, [*h]), "a list of layers": (list(h), [*h])}


@pytest.fixture(scope="module")
def histories(export):
    return qpwm.load_histories(export)


@pytest.mark.parametrize("form", FORMS | BARE_LAYERS)
def test_each_history_gets_all_the_parts_and_layers_of_its_own_state(form, histories):
    given, blocks = (FORMS | BARE_LAYERS)[form]
    assert np.array_equal(latent_rows(given, histories), torch.cat(blocks, 1))


def test_a_real_lstms_state_is_scored_and_its_output_is_refused(histories):
    observations = torch.tensor(histories.padded(range(H)).observations).transpose(0, 1)
    output, (h, c) = torch.nn.LSTM(observations.shape[-1], 4)(observations.float())
    assert qpwm.score((h, c), histories).iqd == qpwm.score(torch.cat([h, c], 2)[0], histories).iqd
    for wrong, message in [
        (output, "may be layers or steps"),
        (list(output), "may be layers or steps"),
        (output[-9:], "may be layers or steps"),
        (output.transpose(0, 1), "after its last step"),
        (list(output.transpose(0, 1)), "not the parts of one state"),
        ((output, h), r"shapes \[\[\d+, 300, 4\], \[1, 300, 4\]\].*with no output"),
        ((output.detach(), (h.detach(), c.detach())), "with no output"),
        ((h[:, 1:], c[:, 1:]), r"each \[300, Z\]"),
    ]:
        with pytest.raises(qpwm.QpwmError, match=message):
            qpwm.score(wrong, histories)


def test_the_index_of_each_part_is_checked(histories):
    with pytest.raises(qpwm.QpwmError, match="index of latents"):
        qpwm.score((pd.DataFrame(h[0].numpy()), pd.DataFrame(c[0].numpy())[::-1]), histories)


@pytest.mark.parametrize("steps", [3, 4, None])
def test_layers_that_may_be_the_steps_of_short_histories_are_refused(steps, tmp_path):
    np.save(tmp_path / "h.npy", h)
    with pytest.raises(qpwm.QpwmError, match=r"h\.npy holds 3 arrays .* layers or steps"):
        load_latents(tmp_path / "h.npy", H, steps=steps)


def test_files_hold_states_too(tmp_path, export, histories):
    np.save(tmp_path / "both.npy", (h, c))
    np.savez(tmp_path / "both.npz", h=h, c=c)
    for name, columns in ("both.npy", None), ("both.npz", "h,c"):
        read = load_latents(tmp_path / name, H, columns, steps=longest(histories))
        assert np.array_equal(read.values, torch.cat([*h, *c], 1))
    words = ["iqd", export, tmp_path / "both.npy", "--plot", tmp_path / "iqd.svg"]
    assert "latent size 24" in CliRunner().invoke(app, list(map(str, words))).output


@pytest.mark.parametrize("make", [qpwm.StressLoss, qpwm.QuotientLoss])
@pytest.mark.parametrize("form", FORMS)
def test_the_losses_take_the_same_states(make, form):
    given, blocks = FORMS[form]
    assert_close(make()(given, TARGETS).float(), make()(torch.cat(blocks, 1), TARGETS))


@pytest.mark.parametrize("compiled", [False, True])
def test_a_loss_trains_both_parts(compiled):
    loss = qpwm.StressLoss()
    loss = torch.compile(loss, fullgraph=True, backend="eager") if compiled else loss
    state = STATE.clone().requires_grad_()
    joined = torch.cat([*state[0], *state[1]], 1)
    found = torch.autograd.grad(loss([state[0], state[1]], TARGETS), state)
    assert_close(found, torch.autograd.grad(qpwm.StressLoss()(joined, TARGETS), state))


@pytest.mark.parametrize("form", BARE_LAYERS)
def test_a_loss_cannot_tell_bare_layers_from_steps(form):
    with pytest.raises(qpwm.QpwmError, match=r"layers or steps.*torch\.cat"):
        qpwm.StressLoss()(BARE_LAYERS[form][0], TARGETS)

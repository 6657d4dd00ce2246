"""The library uses nothing that Windows or an Apple GPU lacks. Both are only imitated here."""

import json
import ntpath
import os
import subprocess
import sys
import zipfile

import pytest
import torch
from torch.testing import assert_close

import qpwm
from qpwm import plugins
from qpwm.losses.inputs import checked_batch
from qpwm.storage import files
from tests.running import ROOT

SESSION = """
import sys, warnings
from pathlib import Path
from tests import not_posix
not_posix.pretend()
warnings.filterwarnings("error", category=EncodingWarning, module="qpwm")

import numpy as np, torch, qpwm
from qpwm.cli.main import main

examples, tiger = Path(sys.argv[1]), Path(sys.argv[1], "task/tiger.pomdp")
qpwm.read_pomdp(tiger)
histories = qpwm.collect(str(tiger), 25, progress=False)
for _ in range(2):
    histories.save("histories.npz")
rows, distances = qpwm.PairSampler(qpwm.load_histories("histories.npz")).sample(8)
latents = torch.tensor(histories.padded(range(25)).observations.sum(1))
for loss in qpwm.StressLoss(), qpwm.QuotientLoss():
    assert loss(latents[rows], distances).isfinite()
assert qpwm.load_agent("runs/keybox/tr/0.5/10").act(np.zeros(14)) in range(4)
assert qpwm.xq.score_memo(examples / "xq/memo.yaml").S == 1
assert qpwm.xq.replay_log(examples / "xq/memo-log.jsonl").S == 1

lines = ["\\u03b60,\\u03b61", *(f"{a},{b}" for a, b in np.random.default_rng(0).random((25, 2)))]
Path("latents.csv").write_text("\\n".join(lines), encoding="utf-8")
sys.argv[1:] = "iqd", "histories.npz", "latents.csv"
main()
"""


def test_a_session_needs_nothing_that_windows_lacks(tmp_path):
    with zipfile.ZipFile(ROOT / "tests/stored/formats-1.zip") as archive:
        archive.extractall(tmp_path)
    (tmp_path / ".partial-12345678-histories.npz").mkdir()
    paths = os.pathsep.join([str(ROOT), *sys.path])
    printed = subprocess.check_output(
        [sys.executable, "-X", "warn_default_encoding", "-c", SESSION, ROOT / "examples"],
        cwd=tmp_path,
        env=os.environ | {"PYTHONIOENCODING": "cp1252", "PYTHONPATH": paths},
    )
    assert b"Geometry:" in printed and (tmp_path / "iqd.png").exists()
    assert not list(tmp_path.glob(".*"))


def test_a_file_may_be_written_on_another_drive_than_one_that_was_read(tmp_path, monkeypatch):
    files.write_header(first := tmp_path / "first.json", "run", {})
    files.forget_inputs()
    files.read_header(first, "run")
    relpath = ntpath.relpath
    with monkeypatch.context() as patch:
        patch.setattr(os.path, "relpath", lambda *_: relpath(r"C:\first.json", r"D:\folder"))
        files.write_header(second := tmp_path / "second.json", "run", {})
    assert json.loads(second.read_bytes())["inputs"] == [first.as_posix()]


@pytest.mark.parametrize("folder", ["C:\\my tasks\\", "C:/tasks/", "\\\\server\\share\\"])
def test_a_drives_colon_does_not_split_a_source(folder):
    assert plugins.is_code(f"{folder}maze.py:Maze") and plugins.is_pomdp(f"{folder}tiger.pomdp")
    assert plugins.file_of(f"{folder}maze.py:Maze") == plugins.file_of(f"{folder}maze.py")


class OnAppleGpu(torch.Tensor):
    """Like a tensor there, it cannot be made float64, even as it is moved to the CPU."""

    is_cpu, is_mps = False, True

    def cpu(self):
        return self.as_subclass(torch.Tensor)

    @classmethod
    def __torch_function__(cls, function, types, arguments=(), named=None):
        result = super().__torch_function__(function, types, arguments, named)
        if isinstance(result, torch.Tensor):
            with torch._C.DisableTorchFunctionSubclass():
                if result.dtype == torch.float64:
                    raise TypeError("Cannot convert a MPS Tensor to float64 dtype")
        return result


def on_apple_gpu(tensor):
    return tensor.as_subclass(OnAppleGpu)


def test_an_apple_gpus_tensors_are_scored(export):
    histories, latents = qpwm.load_histories(export), torch.randn(300, 3, requires_grad=True)
    with pytest.raises(TypeError, match="float64"):
        on_apple_gpu(latents).double()
    assert qpwm.score(on_apple_gpu(latents), histories).iqd == qpwm.score(latents, histories).iqd
    distances = torch.rand(2, 10)
    assert qpwm.iqd(*on_apple_gpu(distances)) == qpwm.iqd(*distances)


@pytest.mark.parametrize("make", [qpwm.StressLoss, qpwm.QuotientLoss])
def test_the_losses_need_no_double_precision_there(make):
    latents, distances = torch.randn(6, 3), 1 - torch.eye(6)
    expected = make()(latents, distances)
    found = make()(on_apple_gpu(latents), distances.double().numpy())
    assert_close(found.cpu(), expected)
    found = make()(latents.double().numpy(), on_apple_gpu(distances))
    assert_close(found.float(), expected)


def test_nor_do_they_when_compiled_under_autocast(monkeypatch):
    monkeypatch.setattr(torch.compiler, "is_compiling", lambda: True)
    monkeypatch.setattr(torch, "is_autocast_enabled", lambda device: True)
    latents, _ = checked_batch(on_apple_gpu(torch.randn(6, 3)), 1 - torch.eye(6))
    assert latents.dtype == torch.float32

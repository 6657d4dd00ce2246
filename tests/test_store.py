import errno
from dataclasses import asdict, replace

import numpy as np
import pandas as pd
import pytest
import torch

from qpwm import QpwmError, load_profiles
from qpwm.storage import files
from qpwm.storage.arrays import load, provenance, save
from qpwm.storage.profiles import profile_writer
from qpwm.study.storage.checkpoints import Checkpoint
from qpwm.study.storage.frames import load_frames, save_frame
from qpwm.tasks.episodes import PackedHistories
from qpwm.tasks.settings import ResponseSettings
from qpwm.tasks.task import Splits, Task


@pytest.fixture
def stored(tmp_path, task):
    path = tmp_path / "profiles.zarr"
    with profile_writer(
        path,
        300,
        task,
        ResponseSettings(rollouts=10, pseudocount=0.1, exact=False),
        {"data_seed": 4},
    ) as write:
        write(slice(250, 300), np.zeros((50, 100, 5)))
        write(slice(0, 250), np.random.default_rng(0).dirichlet(np.ones(5), (250, 100)))
    return path


def test_dataclasses_come_back_whole(tmp_path, task, gridworld_splits):
    for cls, value in {Task: task, Splits: gridworld_splits}.items():
        save(tmp_path / "store", value, {"domain": "gridworld"})
        np.testing.assert_equal(asdict(load(tmp_path / "store", cls)), asdict(value))
    assert list(load(tmp_path / "store", Splits).splits) == ["id", "shift", "delay"]


def test_profiles_open_by_name_with_their_provenance(stored):
    profiles = load_profiles(str(stored))
    assert (len(profiles), profiles.smoothing, provenance(stored)) == (300, 0.01, {"data_seed": 4})
    assert profiles.distances([0, 1, 0]).shape == (3, 3)
    assert profiles.distances([5]).tolist() == [[0]]


def test_a_missing_chunk_is_not_read_as_zeros(stored):
    (stored / "responses/c/0/0/0").unlink()
    with pytest.raises(QpwmError, match=r"profiles\.zarr cannot be read.*missing"):
        load_profiles(stored)


def test_an_altered_chunk_is_noticed(stored):
    chunk = stored / "responses/c/0/0/0"
    content = bytearray(chunk.read_bytes())
    content[len(content) // 2] ^= 1
    chunk.write_bytes(content)
    with pytest.raises(QpwmError, match="damaged"):
        load_profiles(stored)


def test_wrong_paths_and_newer_formats_are_told_apart(stored, tmp_path, monkeypatch):
    with pytest.raises(QpwmError, match="does not exist"):
        load_profiles(tmp_path / "nothing")
    with pytest.raises(QpwmError, match="holds profiles, where the format 'histories' was"):
        load(stored, PackedHistories)
    monkeypatch.setitem(files.FORMATS, "profiles", 0)
    with pytest.raises(QpwmError, match="Upgrade qpwm"):
        load_profiles(stored)


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    path = tmp_path / "table.csv"
    files.write_text(path, "old")
    with pytest.raises(QpwmError, match="could not be written"), files.writing(path) as scratch:
        scratch.write_text("half")
        raise OSError("No space left on device")
    assert (list(tmp_path.iterdir()), path.read_text()) == ([path], "old")


def test_a_second_writer_clears_abandoned_work_and_leaves_a_live_writers_alone(tmp_path):
    path, abandoned = tmp_path / "store", tmp_path / ".partial-12345678-store"
    abandoned.mkdir()
    with files.writing(path) as first:
        first.mkdir()
        (first / "zarr.json").write_text("first")
        with files.writing(path) as second:
            second.mkdir()
            (second / "zarr.json").write_text("second")
    assert (list(tmp_path.iterdir()), (path / "zarr.json").read_text()) == ([path], "first")


def test_a_disk_without_locks_is_written_to_and_keeps_abandoned_work(tmp_path, monkeypatch):
    def refuse(*_, **__):
        raise OSError(errno.ENOLCK, "No locks available")

    monkeypatch.setattr(files.FileLock, "acquire", refuse)
    (maybe_live := tmp_path / ".partial-12345678-table.csv").mkdir()
    files.write_text(path := tmp_path / "table.csv", "new")
    assert (sorted(tmp_path.iterdir()), path.read_text()) == ([maybe_live, path], "new")


def test_a_store_never_replaces_a_folder_of_other_files(tmp_path, task):
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine/notes.txt").write_text("keep")
    with pytest.raises(QpwmError, match="other files"):
        save(tmp_path / "mine", task, {})
    assert (tmp_path / "mine/notes.txt").read_text() == "keep"


def test_frames_keep_their_rows_and_settings(tmp_path):
    frame = pd.DataFrame({"split": ["id", "shift"], "success": [True, False]})
    save_frame(tmp_path / "a.parquet", frame, {"seed": 1})
    loaded, settings = load_frames([tmp_path / "a.parquet"])
    assert loaded.equals(frame) and settings == [{"seed": 1}]


def test_a_checkpoint_resumes_only_with_its_own_settings_and_data(tmp_path, data):
    Checkpoint(tmp_path, [10], data.experience).save({"weight": torch.ones(2)})
    assert Checkpoint(tmp_path, [10], data.experience).load()["weight"].tolist() == [1, 1]
    assert Checkpoint(tmp_path, [11], data.experience).load() is None
    changed = replace(data.experience, rewards=data.experience.rewards / 2)
    assert Checkpoint(tmp_path, [10], changed).load() is None


def test_a_truncated_checkpoint_names_the_file(tmp_path):
    checkpoint = Checkpoint(tmp_path)
    checkpoint.save({"weight": torch.ones(200)})
    checkpoint.path.write_bytes(checkpoint.path.read_bytes()[:-9])
    with pytest.raises(QpwmError, match=r"checkpoint\.safetensors cannot be read.*delete it"):
        checkpoint.load()

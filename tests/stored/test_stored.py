"""What earlier code stored, today's code opens whole. make.py wrote the archives."""

import json
import pickle
import zipfile
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

from qpwm import QpwmError, load_agent, xq
from qpwm.storage.arrays import load
from qpwm.storage.files import FORMATS
from qpwm.study.config.loading import load_settings
from qpwm.study.reports.files import load_results
from qpwm.study.storage.edition import OUTDATED, SAMPLED, is_outdated
from qpwm.study.storage.frames import conditions_of, load_settings_of
from qpwm.study.storage.tensors import load_tensors
from qpwm.study.workflow.changes import Outputs
from qpwm.study.workflow.page import recorded_settings
from qpwm.tasks.distributions import Categoricals
from qpwm.tasks.responses.pairs import TrainingPairs
from qpwm.tasks.task import Splits, Task
from tests.stored.make import contents

FOLDER = Path(__file__).parent
ARCHIVES = sorted(FOLDER.glob("*.zip"), key=lambda path: int(path.stem.removeprefix("formats-")))


def unpack(number, folder):
    with zipfile.ZipFile(FOLDER / f"formats-{number}.zip") as archive:
        archive.extractall(folder)


@pytest.fixture(scope="module", params=ARCHIVES, ids=lambda path: path.stem)
def stored(request, tmp_path_factory):
    with zipfile.ZipFile(request.param) as archive:
        archive.extractall(folder := tmp_path_factory.mktemp("stored"))
    return folder


def test_every_format_has_an_example_of_each_version():
    kinds = Counter()
    for path in ARCHIVES:
        with zipfile.ZipFile(path) as archive:
            kinds.update(
                {key.partition(":")[0] for key in json.loads(archive.read("expected.json"))}
            )
    assert kinds == FORMATS


def test_every_example_opens_whole_and_without_pickle(stored, monkeypatch):
    for name in ("load", "loads", "Unpickler"):
        monkeypatch.setattr(pickle, name, None)
    for kind, (path, expected) in json.loads((stored / "expected.json").read_text()).items():
        found = contents(stored / path, kind)
        for key, value in expected.items():
            assert found[key] == pytest.approx(value, nan_ok=True), f"{path}: {key}"


def test_a_stored_study_gives_its_settings(tmp_path):
    unpack(3, tmp_path)
    settings = recorded_settings(tmp_path)
    assert (settings.training.updates, settings.definitions["qp-shuffled"].selected_as) == (
        2000,
        "qp",
    )


def test_a_table_of_version_1_gets_its_chance_level_from_the_runs_pairs(tmp_path):
    unpack(4, tmp_path)
    run, audits = tmp_path / "released/runs/keybox/base/0/10", tmp_path / "released/audits"
    files = [run / "episodes.parquet", run / "diagnostics.parquet"]
    results = load_results([*files, audits / "value_range/keybox.parquet"], "laptop", 1)
    t = pd.read_parquet(run / "geometry.parquet")["test_distance"]
    assert "iqd_chance" not in pd.read_parquet(files[1])
    expected = np.sqrt(1 - t.mean() ** 2 / (t**2).mean())
    assert results.diagnostics["iqd_chance"].tolist() == pytest.approx([expected] * 4)
    assert results.audit["iqd_chance"].isna().all()  # it has pairs of its own


def test_pairs_of_version_1_keep_their_matrix(tmp_path):
    unpack(1, tmp_path)
    pairs = load(tmp_path / "data/keybox/train/pairs.zarr", TrainingPairs)
    assert pairs.has_matrix


def test_tests_that_could_mistake_a_clock_for_memory_open_but_are_not_run(tmp_path):
    unpack(6, tmp_path)
    with pytest.raises(QpwmError, match="compiled by an earlier qpwm"):
        load(tmp_path / "data/swing/task.zarr", Task).tests.responses()
    settings = load_settings({"tasks.swing": "Pendulum-v1", "domains": "swing"})
    assert any(
        "earlier qpwm" in one for one in Outputs(tmp_path, settings).changes("data/swing/task.zarr")
    )


def test_a_black_box_opens_but_is_not_run(tmp_path):
    unpack(5, tmp_path)
    task = load(tmp_path / "data/drift/task.zarr", Task)
    assert (task.simulator.n_actions, task.simulator.observations.shape) == (3, (0, 1))
    for run in (task.posteriors, task.simulator.reset):
        with pytest.raises(QpwmError, match=r"compiled by an earlier qpwm.*--forcerun compile"):
            run()


def test_a_folder_that_holds_a_black_box_is_made_again(tmp_path):
    """The sample is given the edition that the last black boxes recorded."""
    unpack(5, tmp_path)
    file = tmp_path / "data/drift/task.zarr/zarr.json"
    node = json.loads(file.read_text())
    node["attributes"]["qpwm"]["settings"]["task"] |= {"tests": "ordinary", "edition": 2}
    file.write_text(json.dumps(node))
    drift = {"source": "Pendulum-v1", "tests": "ordinary"}
    outputs = Outputs(tmp_path, load_settings({"tasks.drift": drift, "domains": "drift"}))
    assert any("earlier qpwm" in change for change in outputs.changes("data/drift/task.zarr"))


def test_a_model_whose_added_loss_saw_no_noise_is_trained_again_or_reported_with_a_note(tmp_path):
    unpack(1, tmp_path)
    name, settings = "runs/keybox/tr/0.5/10/episodes.parquet", load_settings()
    assert OUTDATED in Outputs(tmp_path, settings).changes(name)
    assert OUTDATED not in Outputs(tmp_path, settings, with_code=False).changes(name)
    assert f"Train tr again: {OUTDATED}." in load_results([tmp_path / name], "laptop", 1).notes()
    old = load_settings_of(tmp_path / name)
    new = {**old, SAMPLED: True}
    assert [is_outdated(conditions_of(runs)["tr"]) for runs in ([new], [old, new])] == [False, True]


def test_a_stored_plain_model_is_not_outdated(tmp_path):
    unpack(4, tmp_path)
    name, results = "runs/keybox/base/0/10/episodes.parquet", tmp_path / "released"
    assert OUTDATED not in Outputs(results, load_settings()).changes(name)
    assert OUTDATED not in " ".join(load_results([results / name], "laptop", 1).notes())


def test_a_released_judges_log_replays():
    report = xq.replay_log(FOLDER / "judge-log-1.jsonl")
    assert (report.S, report.CC, report.HtV) == pytest.approx((5 / 7, 0.184, 1), abs=1e-3)


def test_a_stored_agent_acts(tmp_path):
    unpack(1, tmp_path)
    assert load_agent(tmp_path / "runs/keybox/tr/0.5/10").act(np.zeros(14)) in range(4)


def test_a_store_that_names_no_type_opens_as_the_one_that_it_was(tmp_path):
    unpack(5, tmp_path)

    def opened():
        tasks = [load(path, Task) for path in sorted(tmp_path.rglob("task.zarr"))]
        beliefs = [load(path, Categoricals) for path in sorted(tmp_path.rglob("posteriors.zarr"))]
        splits = [load(path, Splits).splits["id"] for path in sorted(tmp_path.rglob("[ws]*s.zarr"))]
        return [type(one) for one in (*tasks, *beliefs, *splits)]

    named = opened()
    for path in tmp_path.rglob("zarr.json"):
        node = json.loads(path.read_text())
        node["attributes"].pop("type", None)
        path.write_text(json.dumps(node))
    assert opened() == named and len(set(named)) == 10


@pytest.mark.parametrize("condition", ["base", "qp-uniform-pairs"])
@pytest.mark.parametrize("done", [15, 30])
def test_training_goes_on_from_an_old_checkpoint(make_trainer, condition, done):
    """Each holds the state of two GridWorld seeds, after half of a smoke run or all of it."""
    saved = load_tensors(FOLDER / f"{condition}-{done}.safetensors", "checkpoint")[0]
    trainer = make_trainer(condition, seeds=[0, 1])
    trainer.restore({name: tensor.clone() for name, tensor in saved.items()})
    torch.testing.assert_close(trainer.state(), saved)
    assert len(list(trainer.run())) == 30 - done

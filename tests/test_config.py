import re
from dataclasses import asdict

import pytest

from qpwm import QpwmError
from qpwm.parsing import read_yaml
from qpwm.study.config.loading import PRESETS, load_settings, restore_settings
from qpwm.study.workflow.layout import training_config
from qpwm.study.workflow.targets import in_all


def test_the_default_is_the_laptop_preset():
    assert PRESETS == ["laptop", "paper", "reference", "smoke"]
    assert (load_settings().preset, load_settings().results) == ("laptop", "results/laptop")


def test_the_laptop_preset_keeps_the_full_data():
    laptop, paper = load_settings(), load_settings({"preset": "paper"})
    for section in ("replay", "histories", "responses", "pairs"):
        assert getattr(laptop, section) == getattr(paper, section)


def test_null_on_the_command_line_is_no_objective():
    plain = {"definitions": {"plain": {"objective": "null", "coefficient": "0"}}}
    assert load_settings(plain).definitions["plain"].objective is None


def test_nothing_is_read_in_base_8_or_60(tmp_path):
    (path := tmp_path / "mine.yaml").write_text("seeds: 010\ncluster: {account: 0123}")
    s = load_settings(read_yaml(path), {"definitions": {"QP": {"coefficient": 3}}})
    assert (s.seeds, s.cluster.account, s.definitions["qp"].coefficient) == ([10], "0123", 3)
    path.write_text("cluster: {max_minutes: 48:00:00}")
    with pytest.raises(QpwmError, match="max_minutes cannot be '48:00:00'"):
        load_settings(read_yaml(path))


def test_the_ladder_alone_trains_for_longer():
    s = load_settings({"coverage.longer": 3})
    recipes = (
        training_config(s, "runs", domain, "qp", "1") for domain in ("gridworld", "border-6")
    )
    assert [own.training.updates for own in recipes] == [2000, 6000]


def test_overrides_change_only_what_they_name():
    s = load_settings({"training": {"updates": "40"}, "conditions": "qp"}, {"training.batch": 7})
    assert (s.training.updates, s.training.batch, s.conditions) == (40, 7, ["qp"])
    assert s.training.learning_rate == load_settings().training.learning_rate


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"trainig": {}}, "Unknown key 'trainig'. Did you mean 'training'?"),
        ({"training": {"update": 1}}, "'training.update'. Did you mean 'training.updates'?"),
        ({"kl_weight": 1}, "'training.kl_weight'? Write it as training={kl_weight: ...}."),
        ({"definitions.qp.coeficient": 1}, "Did you mean 'definitions.qp.coefficient'?"),
        ({"preset": "lapto"}, "preset cannot be 'lapto'. Did you mean 'laptop'?"),
        ({"domains": ["grid"]}, "domains cannot be 'grid'. Did you mean 'gridworld'?"),
        ({"conditions": ["bd"]}, "conditions cannot be 'bd'. Did you mean 'bds'?"),
        ({"compute.device": "cude"}, "compute.device cannot be 'cude'. Did you mean 'cuda'?"),
        ({"definitions.qp.objective": "qq"}, "Did you mean 'qp'?"),
        ({"definitions.mine": {"objective": "qp"}}, "definitions.mine.coefficient is missing"),
        ({"definitions.a/b": {"objective": None, "coefficient": 0}}, "cannot name a condition"),
        ({"training.updates": 0}, "training.updates cannot be 0"),
        ({"training.updates": "many"}, "training.updates cannot be 'many'"),
        ({"training.updates": True}, "training.updates must be a number"),
        ({"training.kl_weight": float("nan")}, "training.kl_weight cannot be nan"),
        ({"training": 5}, "training is a section"),
        ({"seeds": []}, "seeds cannot be []"),
        ({"seeds": [7, 7]}, "seeds lists a value twice"),
        ({"seeds": [-1]}, "seeds cannot be negative"),
        ({"seeds": [0, 10]}, "seeds and tuning_seeds share [0]"),
        ({"planner.elites": 999}, "planner.elites (999) cannot exceed planner.population"),
        ({"definitions.mine": {"like": "qq"}}, "definitions.mine.like cannot be 'qq'. Did you"),
        ({"definitions.qp.like": "qp-shuffled"}, "leads back to 'qp"),
        ({"definitions.qp.targets": "corupted"}, "Did you mean 'corrupted'?"),
        ({"definitions.base.sampler": "uniform"}, "definitions.base.sampler would change nothing"),
        (
            {"definitions.tr.targets": "spurious"},
            "Valid: plain, probe-removed, corrupted, control.",
        ),
        ({"definitions.mine": {"like": "base", "objective": "qp"}}, "Give it a coefficient"),
        ({"conditions": "qp-spurious"}, "Take cartpole out of domains"),
        ({"controls.conditions": ["qp-shufled"]}, "Did you mean 'qp-shuffled'?"),
        ({"selection.domains": "keybx"}, "selection.domains cannot be 'keybx'"),
        ({"selection.candidates": [1, 1.0]}, "selection.candidates lists a value twice"),
        ({"coefficients": "paper"}, "coefficients cannot be 'paper'"),
        ({"oracle.states": 5000}, "oracle.states (5000) cannot exceed histories.heldout"),
        ({"histories.train": 10**6}, "histories.train cannot be 1000000: the limit is 100,000."),
        ({"training.updates": "2.5e0"}, "training.updates cannot be 2.5"),
        ({"seeds": [True]}, "seeds must be a number"),
        ({"domains": ["keybox", "border-3"]}, "Set coverage.longer to 1"),
        ({"results": "a{b}"}, "results cannot hold braces"),
    ],
)
def test_a_mistake_names_the_key_and_the_fix(overrides, message):
    with pytest.raises(QpwmError, match=re.escape(message)):
        load_settings(overrides)


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffconditions: [QP, BD-S]\r\ndomains: Key-Box\r\n"
        "training:\r\n  learning_rate: 3e-4\r\n  updates: 200_000\r\n",
        "preset: Laptop\nconditions: qp, bds\ndomains: KeyBox\n"
        "training: {learning_rate: 3E-4, updates: 2e5}",
        '{"conditions": ["qp", "bds"], "domains": "keybox", '
        '"training.updates": "200_000", "training.learning_rate": 0.0003}',
    ],
)
def test_settings_as_people_write_them_give_the_same_run(tmp_path, text):
    (tmp_path / "mine.yaml").write_bytes(text.encode())
    clean = {"conditions": ["qp", "bds"], "domains": ["keybox"]}
    clean["training"] = {"learning_rate": 0.0003, "updates": 200000}
    assert load_settings(read_yaml(tmp_path / "mine.yaml")) == load_settings(clean)


@pytest.mark.parametrize(
    "text", ["a: [", "- a list", "a: &a [*a]", "[a]: 1", "training:\n  batch: 1\n  batch: 2"]
)
def test_a_file_that_is_not_settings_is_refused(tmp_path, text):
    (tmp_path / "mine.yaml").write_text(text)
    with pytest.raises(QpwmError, match=r"mine\.yaml"):
        read_yaml(tmp_path / "mine.yaml")


def test_the_reference_preset_is_a_longer_laptop_at_the_papers_coefficients():
    laptop, reference = (load_settings({"preset": name}) for name in ("laptop", "reference"))
    assert (reference.preset, reference.model) == ("reference", laptop.model)
    assert {laptop.training.updates, 20_000} < set(reference.training.snapshot_updates)
    used = {name: reference.definitions[name].coefficient for name in ("qp", "tr", "tr-shuffled")}
    assert reference.coefficients == "published" and used == {
        "qp": 1,
        "tr": 0.5,
        "tr-shuffled": 0.5,
    }


@pytest.mark.parametrize(
    ("snapshots", "expected"),
    [
        (2, [1000, 2000]),
        ("2", [1000, 2000]),
        ([2], [2, 2000]),
        ("500, 1e2", [100, 500, 2000]),
        ([9, 9, 2000, 5000], [9, 2000]),
        ([], [2000]),
    ],
)
def test_snapshots_are_counted_or_listed_and_the_last_model_is_one(snapshots, expected):
    assert load_settings({"training.snapshots": snapshots}).training.snapshot_updates == expected


@pytest.mark.parametrize("snapshots", [0, 101, [0, 5], ["soon"], "many", 2.5, True, None])
def test_bad_snapshots_get_one_sentence_that_names_the_key(snapshots):
    with pytest.raises(QpwmError, match=r"not valid:\n  training\.snapshots(\.0)? [^\n]*$"):
        load_settings({"training.snapshots": snapshots})


@pytest.mark.parametrize(
    ("name", "keys", "taken"),
    [
        ("tr-control", {"objective": "tr", "coefficient": 1}, "targets"),
        ("Base-Conv", {"like": "Base"}, "backbone"),
        ("rnc-warm", {"like": "rnc", "coefficient": 2}, "objective"),
        ("qp-stress", {"like": "qp", "objective": "qp-l1"}, "coefficient"),
    ],
)
def test_a_whole_definition_takes_nothing_unasked_from_a_built_in_one(name, keys, taken):
    with pytest.raises(QpwmError, match=f"definitions.{name.lower()} .* would take its {taken} "):
        load_settings({"definitions": {name: keys}})


def test_keys_under_a_built_in_name_change_that_condition():
    changes = {
        "stress-control": {"coefficient": 2},
        "tdmpc-qp": {"objective": "qp-l1"},
        "tr-control": {"objective": "tr", "coefficient": 1, "targets": "plain"},
    }
    found = load_settings({"definitions": changes}).definitions
    assert (found["stress-control"].targets, found["stress-control"].coefficient) == ("control", 2)
    assert (found["tdmpc-qp"].objective, found["tdmpc-qp"].backbone) == ("qp-l1", "tdmpc")
    assert found["tr-control"].targets == "plain"


def test_a_tasks_arguments_are_merged_key_by_key():
    first = {"source": "CartPole-v1", "arguments": {"pay": {"a": 1, "0.5": 2}, "N": 3, "n": {}}}
    second = {"arguments.pay.a": 4, "arguments": {"n": None}}
    task = load_settings({"tasks.mine": first}, {"tasks.mine": second}).tasks["mine"]
    assert task.arguments == {"pay": {"a": 4, "0.5": 2}, "N": 3, "n": None}


def test_a_swept_condition_must_suit_the_sweeps_domains():
    mine = {"definitions": {"mine": {"like": "stress-control", "coefficient": "selected"}}}
    load_settings(mine := mine | {"conditions": ["mine"], "domains": ["gridworld"]})
    with pytest.raises(QpwmError, match=r"Take cartpole out of selection\.domains"):
        load_settings(mine | {"preset": "paper"})


@pytest.mark.parametrize("extras", [False, True])
def test_a_record_from_before_the_newer_conditions_still_names_its_targets(extras):
    record = asdict(load_settings({"preset": "paper", "extras": extras}))
    record["definitions"] = {
        n: one for n, one in record["definitions"].items() if "stress" not in n
    }
    del record["aligned_controls"], record["selection"]["by"]
    restored = restore_settings(record)
    assert restored.selection.by == "final" and "table_main" in in_all(restored)

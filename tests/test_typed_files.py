"""Configs, `.pomdp` files and memos, as people type them and as editors save them."""

import json
import re
import subprocess
import sys
from dataclasses import asdict
from pathlib import Path
from random import Random

import pytest
import yaml

from qpwm import QpwmError, read_pomdp
from qpwm.cli.run import split_settings
from qpwm.parsing import read_argument, read_yaml
from qpwm.study.config.loading import load_settings
from qpwm.xq.memo.document import read_memo
from tests.running import ROOT, snakemake

TASKS, TIGER = ROOT / "examples/task", (ROOT / "examples/task/tiger.pomdp").read_text()
MEMO = ROOT / "examples/xq/memo.yaml"
TEXTS = [
    *("1.10", "2026-01-05", "2026-13-05", "2026-01-05 10:00:00", "007", "1_000", "1e3", "0x1F"),
    *("12:30", "+1", ".5", "1.", ".inf", "nan", "no", "On", "TRUE", "None", "=", "café", "a, b"),
]


@pytest.fixture
def save(tmp_path):
    def save(text, name="mine.yaml", encoding="utf-8"):
        (path := tmp_path / name).write_bytes(text.encode(encoding))
        return path

    return save


@pytest.fixture
def settings(save, monkeypatch):
    monkeypatch.chdir(TASKS)
    return lambda text, *pairs: load_settings(read_yaml(save(text)), *map(read_argument, pairs))


@pytest.mark.parametrize("text", TEXTS)
def test_text_stays_as_it_was_typed(settings, text):
    in_file = settings(f"results: {text}\ncluster:\n  account: {text}")
    assert in_file.results == in_file.cluster.account == text
    assert settings("", f"results={text}", f"cluster.account={text}") == in_file


@pytest.mark.parametrize("text", ["run #2", "a: b", "[a]", "*a", "~", "james'", "it's", "a=b"])
def test_a_folder_on_the_command_line_is_no_yaml(text):
    assert read_argument(f"results={text}") == {"results": text}
    assert read_argument(f'results="{text}"') == {"results": text}


@pytest.mark.parametrize("name", ["no", "on", "true", "key-box"])
def test_names_in_keys_and_lists_stay_as_they_were_typed(settings, name):
    lines = {
        "tasks": f"{{{name}: tiger.pomdp}}",
        "definitions": f"{{{name}: {{like: qp}}}}",
        "domains": f"[{name}]",
        "conditions": name,
    }
    s = settings("\n".join(map(": ".join, lines.items())))
    assert s.domains == s.conditions == list(s.tasks) == [name] and name in s.definitions
    assert settings("", *map("=".join, lines.items())) == s


def test_a_tasks_arguments_keep_their_names_and_take_yamls_types(settings):
    typed = (
        "{n: 3, N: 1e-3, on: no, day: 2026-13-05, v: '1.10', w: 1.10, policy: 'null', "
        "domain: Key-Box, pay: {0.5: [1, null]}}"
    )
    meant = {"n": 3, "N": 0.001, "on": False, "day": "2026-13-05", "v": "1.10", "w": 1.1}
    meant |= {"policy": "null", "domain": "Key-Box", "pay": {"0.5": [1, None]}}
    task = f"{{a: {{source: maze.py:Maze, arguments: {typed}, splits: {{far: {{n: 4}}}}}}}}"
    for s in settings(f"tasks: {task}"), settings("", f"tasks={task}"):
        assert json.dumps(s.tasks["a"].arguments) == json.dumps(meant)
        assert s.tasks["a"].splits == {"far": {"n": 4}}


def test_an_anchor_is_read_as_each_of_its_places_needs(settings):
    s = settings(
        "results: &v 1.10\ntasks:\n  a: &a {source: maze.py:Maze, arguments: {v: *v}}\n"
        "  b: {<<: *a, horizon: 2e1}"
    )
    assert (s.results, s.tasks["b"].arguments, s.tasks["b"].horizon) == ("1.10", {"v": 1.1}, 20)


@pytest.mark.parametrize(("typed", "message"), [("1.000", "thousands"), ("0", "horizon")])
def test_a_horizon_is_checked_as_any_count_is(settings, typed, message):
    with pytest.raises(QpwmError, match=message):
        settings(f"tasks: {{a: {{source: maze.py:Maze, horizon: {typed}}}}}")
    assert settings("tasks: {a: {source: maze.py:Maze, horizon: null}}").tasks["a"].horizon is None


def test_a_tasks_file_alone_changes_only_its_source(settings):
    s = settings("tasks: {a: {source: maze.py:Maze, horizon: 7}}", "tasks={a: tiger.pomdp}")
    assert (s.tasks["a"].source, s.tasks["a"].horizon) == ("tiger.pomdp", 7)


def test_a_section_whose_keys_are_commented_out_sets_nothing(settings):
    clean = settings("tasks: {a: maze.py:Maze}")
    sections = [key for key, value in asdict(clean).items() if isinstance(value, dict)]
    sections += ["selection.published", "definitions.qp", "tasks.a.arguments", "tasks.a.splits"]
    text = "".join(f"{key}:\n  # updates: 5\n" for key in sections)
    assert settings(f"{text}tasks.a: maze.py:Maze") == clean and len(sections) > 25


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("seeds:\n  # - 1", "seeds has no value"),
        ("training:\n  updates: # 5", "training.updates has no value"),
        ("trainig:\n  # updates: 5", "Unknown key 'trainig'"),
        ("definitions:\n  mine:\n    # like: qp", "definitions.mine.objective is missing"),
        ("controls:\n\xa0\xa0Domains: keybox", r"Unknown key '\xa0\xa0Domains'"),
        ("//seeds: 7", "Unknown key '//seeds'"),
        ("preset:\xa0smoke\nseeds: 7", "not tabs or no-break ones"),
        ("training: {updates: 2.000}", "may mark thousands"),
        ("training: {updates: 2,000}", "Unknown key 'training.000'"),
        ("training:\n  kl_weight: 0,3", "training.kl_weight cannot be '0,3'"),
        ("training: {updates: yes}", "training.updates cannot be 'yes'"),
        ("training.batch: 1\ntraining: {batch: 2}", "training.batch is set twice"),
        ("training: {batch: 1, Batch: 2}", "training.batch is set twice"),
        ("results: a<b>c", "results cannot hold a word between < and >"),
        ("results: <logs>", "results cannot hold a word between < and >"),
        ('results: "C:\\temp"', "results cannot hold a tab"),
        ("results: ./-x", "results cannot begin with a hyphen"),
        ("results: ~no-such-user/x", "results cannot begin with ~"),
        ("tasks: {a: <b>/tiger.pomdp}", "tasks.a.source cannot hold a word"),
        ("tasks: {a: ~no-such-user/tiger.pomdp}", "tasks.a.source cannot begin with ~"),
        ("definitions.a: {like: qp, objective: '{b}.py:A'}", "a.objective cannot hold braces"),
    ],
)
def test_what_cannot_be_meant_is_refused_by_name(settings, text, message):
    with pytest.raises(QpwmError, match=re.escape(message)):
        settings(text)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--config", "seeds=1", "quickstart"], "Put targets before it"),
        (["--config", "seeds=[1,"], "seeds=[1, cannot be read as YAML"),
        (["--config", "training={batch: 1, batch: 2}"], "'batch' is set twice"),
        (["--configfile", "-n"], "--configfile names no file"),
        (["--configfile", "none.yaml"], "none.yaml cannot be read (No such file"),
    ],
)
def test_a_bad_argument_is_refused_before_snakemake_starts(words, message):
    with pytest.raises(QpwmError, match=re.escape(message)):
        split_settings(words)


def test_snakemake_is_given_every_setting_in_a_form_that_it_reads(save, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    text = "results: 2026-13-05\ntraining:\ntasks.a.arguments: {a: '1e3', b: 1e-9, c: no, d: 010}"
    files = [save(text, encoding="utf-16"), save("# nothing yet", "empty.yaml")]
    typed = f"--configfile {files[0].name} -n --config seeds=1 --configfile={files[1].name}"
    ours, others = split_settings(f"all {typed} -C training.updates=5 -- report".split())
    assert others == ["all", "-n", "--", "report"]
    assert ours[3:] == ["--config", "seeds=1", "training=updates: 5"]
    for file, copy in zip(files, map(Path, ours[1:3]), strict=True):
        assert read_yaml(copy) == yaml.safe_load(copy.read_text()) == read_yaml(file)


def test_qpwm_run_takes_a_file_that_snakemake_alone_could_not(save, tmp_path):
    save("results: 2026-13-05\r\ntraining:\r\n  # updates: 5\r\n", encoding="utf-16")
    words = "run export_train --configfile mine.yaml -C domains=keybox -C histories.train=9"
    command = [sys.executable, "-c", "from qpwm.cli.main import main; main()", *words.split()]
    command += ["-n", "-p", "--quiet", "host"]  # in place of `--quiet rules`, to see the jobs
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    said = done.stdout + done.stderr
    assert set(re.findall(r"log: (.*)/logs/compile/(.*)\.log", said)) == {("2026-13-05", "keybox")}
    assert '"train": 9,' in said


@pytest.mark.full
def test_plain_snakemake_keeps_a_folders_name_or_refuses_it(tmp_path):
    assert "log: 1.10/logs/" in snakemake(tmp_path, "-n", "export_train", config=["results=1.10"])
    said = snakemake(tmp_path, "-n", config=["results=a<b>"], check=False)
    assert "results cannot hold a word" in said and "Traceback" not in said


def test_a_file_in_a_windows_code_page_is_told_to_be_utf_8(save):
    for read, name, text in [
        (read_yaml, "mine.yaml", "results: café"),
        (read_memo, "memo.yaml", "spot: €80"),
        (read_memo, "memo.json", '{"spot": "€80"}'),
        (read_pomdp, "it.pomdp", TIGER.replace("listen", "écoute")),
    ]:
        with pytest.raises(QpwmError, match=rf"{name}.* not UTF-8 text.*Save it as UTF-8"):
            read(save(text, name, "cp1252"))
    with pytest.raises(QpwmError, match="line 1: this is not UTF-8"):
        read_pomdp(save(TIGER, "it.pomdp", "utf-16"))


def shuffled(rng, items):
    return rng.sample(list(items), len(items))


def respelt(rng, key):
    return rng.choice([key, key, key.title(), key.upper(), key.replace("_", "-")])


def saved(rng, save, lines, name, encodings=("utf-8", "utf-8-sig", "utf-16")):
    """With comments, blank lines and spaces, and with some editor's line ends and encoding."""
    ends = "", "", "  ", " # naïve: [1,", "\n", "\n# updates: 5"
    text = "".join(f"{line}{rng.choice(ends)}\n" for line in lines)
    return save(text.replace("\n", rng.choice(["\n", "\r\n", "\r"])), name, rng.choice(encodings))


# Each setting's clean value, and other ways to type it.
CONFIG = {
    "preset": ("smoke", "Smoke", "'smoke'"),
    "results": ("'1.10'", "1.10", '"1.10"'),
    "extras": ("false", "no", "FALSE", "Off"),
    "seeds": ("[10, 11]", "10, 11", "[010, '11']", "[1e1,11,]"),
    "domains": ("[keybox, tiger]", "Key-Box, Tiger"),
    "conditions": ("[bds]", "BD-S"),
    "training.updates": ("2000", "2_000", "2e3", "2.0E+3", "2000.0", "2000.", "+2000", "'2000'"),
    "training.learning_rate": ("0.0003", "3e-4", ".0003", "3.0E-04", "0.000_3"),
    "cluster.gpu_partition": ("null", "", "~", "NULL"),
    "cluster.account": ("'0123'", "0123"),
    "tasks.tiger.source": ("tiger.pomdp", '"tiger.pomdp"'),
    "tasks.tiger.episodes": ("500", "5e2"),
    "definitions.qp.coefficient": ("2", "2.", "2.00"),
}


def config_lines(rng, entries, indent=""):
    """Each key is dotted, or else under its section."""
    blocks, sections = [], {}
    for parts, value in entries:
        if len(parts) > 1 and rng.random() < 0.7:
            sections.setdefault(parts[0], []).append((parts[1:], value))
        else:
            blocks.append([f"{indent}{'.'.join(parts)}: {value}"])
    for name, inner in sections.items():
        blocks.append([f"{indent}{name}:", *config_lines(rng, inner, indent + "  ")])
    return [line for block in shuffled(rng, blocks) for line in block]


@pytest.mark.parametrize("seed", range(20))
def test_a_config_in_any_order_and_spelling_gives_the_clean_settings(settings, save, seed):
    rng = Random(seed)
    clean = settings("\n".join(f"{key}: {ways[0]}" for key, ways in CONFIG.items()))

    def entry(key):
        parts = [part if part == "tiger" else respelt(rng, part) for part in key.split(".")]
        return parts, rng.choice(CONFIG[key])

    entries = list(map(entry, CONFIG))
    file = saved(rng, save, config_lines(rng, entries), "mine.yaml")
    pairs = [f"{'.'.join(parts)}={value}" for parts, value in shuffled(rng, entries)]
    assert load_settings(read_yaml(file)) == clean == settings("", *pairs)

    twice = [*entries, entry(rng.choice(list(CONFIG)))]
    with pytest.raises(QpwmError, match="set twice"):
        load_settings(read_yaml(saved(rng, save, config_lines(rng, twice), "mine.yaml")))


@pytest.mark.parametrize("seed", range(20))
def test_a_memo_in_any_order_and_spelling_gives_the_clean_memo(save, seed):
    rng = Random(seed)

    def retyped(value):
        if isinstance(value, dict):
            return {respelt(rng, key): retyped(value[key]) for key in shuffled(rng, value)}
        if isinstance(value, list):  # the scenarios have no order, and a band has one
            return list(map(retyped, shuffled(rng, value) if len(value) == 3 else value))
        old, new = rng.choice([("%", " %"), ("$", "USD "), ("-", "\N{MINUS SIGN}"), ("buy", "Buy")])
        return value.replace(old, new)

    memo = retyped(yaml.load(MEMO.read_text(), yaml.BaseLoader))
    text = yaml.safe_dump(memo, sort_keys=False, default_flow_style=rng.choice([None, False]))
    as_json = json.dumps(memo, indent=rng.choice([None, 2, "\t"]), ensure_ascii=False)
    assert read_memo(saved(rng, save, text.splitlines(), "memo.yaml")) == read_memo(MEMO)
    assert read_memo(save(as_json, "memo.json", "utf-8-sig")) == read_memo(MEMO)


def by_name(pomdp):
    """Every number of the model, under the names of what it is about."""
    states, found = list(enumerate(pomdp.states)), {}
    for a, action in enumerate(pomdp.actions):
        t, o = pomdp.transitions[a].toarray(), pomdp.emissions[a].toarray()
        for s, state in states:
            found["R", action, state] = pomdp.rewards[s, a]
            found |= {("T", action, state, to): t[s, i] for i, to in states}
            found |= {("O", action, state, z): o[s, i] for i, z in enumerate(pomdp.observations)}
    return found | {("start", state): pomdp.belief()[s] for s, state in states}


@pytest.mark.parametrize("seed", range(20))
def test_a_pomdp_in_any_order_and_spelling_gives_the_clean_model_or_is_refused(save, seed):
    rng, clean = Random(seed), read_pomdp(TASKS / "tiger.pomdp")
    preamble = ["discount: .95", "values: reward", "start: uniform"] + [
        f"{kind}: {' '.join(shuffled(rng, getattr(clean, kind)))}"
        for kind in ("states", "actions", "observations")
    ]
    body = [
        f"{head}: {' : '.join([*names, '*', '*'] if head == 'R' else names)} "
        + format(value, rng.choice(["g", ".3f", "+.2E"]))
        for (head, *names), value in by_name(clean).items()
        if head != "start"
    ]
    lines = [
        line.replace(" : ", rng.choice([":", " :\t", "\N{NO-BREAK SPACE}: "]))
        for line in (*shuffled(rng, preamble), *shuffled(rng, body))
    ]
    found = read_pomdp(saved(rng, save, lines, "it.pomdp", ["utf-8", "utf-8-sig"]))
    assert by_name(found) == pytest.approx(by_name(clean)) and found.discount == 0.95

    for old, new in (".", ","), (" -1", " \N{MINUS SIGN}1"), ("T:", "t:"), (":", ";"):
        at = rng.choice([i for i, line in enumerate(lines) if old in line])
        mistyped = [*lines[:at], lines[at].replace(old, new), *lines[at + 1 :]]
        with pytest.raises(QpwmError, match=r"it\.pomdp, line \d+: "):
            read_pomdp(save("\n".join(mistyped), "it.pomdp"))

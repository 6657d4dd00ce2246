"""examples/xq/trial.py: its memos have the flaws that it says, and its table counts them."""

import re
import runpy
import shutil
from itertools import product
from types import SimpleNamespace

import pytest

from qpwm import QpwmError, xq
from tests.judge.scripted_case import MEMO

trial = SimpleNamespace(**runpy.run_path(str(MEMO.with_name("trial.py"))))


def structured(flaw, kind):
    """The same numbers, for the scorer that needs no model."""
    text = " ".join((trial.MEMOS / f"{flaw}-{kind}.md").read_text().split())

    def after(words):
        return re.search(rf"{words} (-?\$?[\d.]*\d%?)", text)[1]

    rows = re.findall(r"\| (Bear|Base|Bull) \|[^|]*" + r"\| (\S+) " * 4, text)
    return {
        "spot": after("trade at"),
        "target": after("target of"),
        "expected_return": after("return of"),
        "recommendation": re.search(r"\(invented\): (\w+)", text)[1],
        "direction": {"up": after("rise at"), "down": after("fall at")},
        "return_band": [after("between"), after(r"between \S+ and")],
        "scenarios": [
            {"name": n, "bridge": {"metric": eps, "multiple": x}, "price": price, "probability": p}
            for n, eps, x, price, p in rows
        ],
    }


@pytest.mark.parametrize("flaw", trial.FLAWS)
def test_a_flaw_lowers_the_static_scores_that_it_is_meant_to_and_no_other(flaw):
    sound, flawed = (xq.score_memo(structured(flaw, kind)) for kind in trial.KINDS)
    assert (sound.S, sound.CC_static) == (1, 1)
    lowered = {name for name in ("S", "CC_static") if getattr(flawed, name) < 1}
    assert lowered == set(trial.FLAWS[flaw]) - {"HtV"}


def test_the_table_tallies_flaws_apart_from_noise_and_skips_unfinished_cases():
    scores = {case: {"S": 1.0} for case in product((1, 2), trial.FLAWS, trial.KINDS)}
    scores[1, "target", "flawed"] = scores[1, "order", "sound"] = {"S": 0.5}
    del scores[2, "sum", "flawed"]
    rows = list(trial.table(scores, range(1, 3)))
    assert rows[2] == "| S | 0.95 | 1 / 4 / 0 | 0 / 3 / 1 | 0 / 7 / 2 | 0.11 |"
    assert rows[-1] == "| R | - | - | - | - | - |"


def test_a_finished_case_is_kept_and_one_that_a_server_broke_is_run_again(run, server, log):
    run("openai")
    assert trial.ended(log)
    log.write_text(log.read_text()[:-20])
    assert not trial.ended(log)
    log.rename(log.with_name("sum-sound-1.jsonl"))
    with pytest.raises(QpwmError, match="Give each model its own folder"):
        trial.main("local:another", log.parent)


def test_the_manuals_figures_are_those_of_the_real_logs(capsys, tmp_path):
    folder = shutil.copytree(MEMO.with_name("trial-smollm3"), tmp_path / "logs")
    assert sum(map(trial.ended, folder.iterdir())) == 10  # so that no server is asked
    trial.main("local:smollm3", folder, runs=1)
    finished, alarms, table, flaws, _ = re.split(r"\n\n|(?<=cases\.)\n", capsys.readouterr().out)
    manual = (MEMO.parents[2] / "docs/xq-memos.md").read_text()
    assert table in manual and "10 of 10" in finished and " 2 of 5" in alarms
    assert sum(map(int, re.findall(r"(\d) / . / .", flaws))) == 5


def test_the_unguided_logs_hold_no_call():
    logs = list(MEMO.with_name("trial-smollm3-unguided").iterdir())
    events = {record["event"] for log in logs for record in trial.records(log)}
    assert len(logs) == 5 and events == {"header", "reply", "stopped"}


def test_a_real_models_log_replays():
    report = xq.replay_log(MEMO.with_name("memo-smollm3.jsonl"))
    assert (report.S, report.CC, report.HtV) == pytest.approx((6 / 7, 0.118, 0.5), abs=1e-3)

"""Can a judge be trusted? It scores five pairs of memos, which differ by one planted flaw.

    python examples/xq/trial.py local:NAME my-trial

Cases that the folder already holds are not run again, so this resumes, and reads a trial offline.
"""

import json
import sys
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import combinations, product
from pathlib import Path
from statistics import fmean
from typing import Annotated, Any

import typer

from qpwm import QpwmError, xq

MEMOS = Path(__file__).with_name("trial")
FLAWS = {  # and the components that a careful judge would lower
    "target": ("S", "CC_static"),
    "order": ("CC_static",),
    "sum": ("S", "CC_static"),
    "thesis": ("HtV",),
    "bridge": ("S",),
}
PLANTED = {  # the finding that each flaw should lower
    "target": "target is the weighted price",
    "order": "prices in order",
    "sum": "probabilities sum to one",
    "thesis": "smallest edit",
    "bridge": "base bridge",
}
COMPONENTS = "S", "CC_static", "CC_interventional", "HtV", "R"  # CC is the lower of its two steps
KINDS = "sound", "flawed"

Case = tuple[int, str, str]  # its run, flaw and kind
Scores = dict[Case, dict]


def records(log: Path) -> list[dict]:
    lines = log.read_text().split("\n")[:-1] if log.exists() else []  # but one that was cut short
    return [json.loads(line) for line in lines]


def ended(log: Path) -> bool:
    """By a score, or by a fault of a model's. An interruption or a server's fault is neither."""
    last = ({}, *records(log))[-1]
    finished = last.get("name") == "finish" and "error" not in last["result"]
    reason = last.get("reason", "")
    return finished or (
        reason.startswith(("The judge", "The forecaster")) and "early" not in reason
    )


def judge(case: Case, log: Path, **options: Any) -> None:
    log.unlink(missing_ok=True)
    try:
        xq.judge_memo(MEMOS / f"{case[1]}-{case[2]}.md", log, **options)
    except QpwmError as error:
        if not ended(log):
            raise
        print(f"{log.stem}: {error}", file=sys.stderr)
    else:
        print(f"{log.stem}: scored", file=sys.stderr)


def differences(scores: Scores, pairs: Iterable[tuple[Case, Case]], component: str) -> list[float]:
    both = ([scores.get(case, {}).get(component) for case in pair] for pair in pairs)
    return [round(b - a, 9) for a, b in both if a is not None and b is not None]


def tally(moves: list[float]) -> str:
    counts = sum(m < 0 for m in moves), moves.count(0), sum(m > 0 for m in moves)
    return " / ".join(map(str, counts)) if moves else "-"


def table(scores: Scores, runs: range) -> Iterator[str]:
    """Each tally is lower / equal / higher. Other flaws are the null: they should not count."""
    yield "| Component | Sound memos | Its flaws | Other flaws | Second run | Gap |"
    yield "|---|---|---|---|---|---|"
    repeats = [
        ((a, *memo), (b, *memo)) for a, b in combinations(runs, 2) for memo in product(FLAWS, KINDS)
    ]
    for component in COMPONENTS:
        cells = []
        for meant in (True, False):
            flaws = [flaw for flaw, lowered in FLAWS.items() if (component in lowered) == meant]
            pairs = [((*one, "sound"), (*one, "flawed")) for one in product(runs, flaws)]
            cells.append(tally(differences(scores, pairs, component)))
        sound = [one.get(component) for case, one in scores.items() if case[2] == "sound"]
        again = differences(scores, repeats, component)
        row = component, mean(sound), *cells, tally(again), mean(map(abs, again))
        yield f"| {' | '.join(row)} |"


def by_flaw(scores: Scores, runs: range) -> Iterator[str]:
    """A component can fall for the wrong reason, so this follows the planted finding alone."""
    yield "| Flaw | Sound memos finished | Flawed ones | Its own finding |"
    yield "|---|---|---|---|"
    for flaw, subject in PLANTED.items():
        own = {
            case: {f["subject"].lower(): f["score"] for f in one["findings"]}
            for case, one in scores.items()
            if case[1] == flaw
        }
        finished = (f"{sum(case[2] == kind for case in own)} of {len(runs)}" for kind in KINDS)
        pairs = [((run, flaw, "sound"), (run, flaw, "flawed")) for run in runs]
        yield f"| {flaw} | {' | '.join(finished)} | {tally(differences(own, pairs, subject))} |"


def mean(values: Iterable[float | None]) -> str:
    measured = [one for one in values if one is not None]
    return f"{fmean(measured):.2f}" if measured else "-"


def main(
    model: Annotated[str, typer.Argument(help="The judge and forecaster, as in qpwm xq judge.")],
    folder: Annotated[Path, typer.Argument(help="For the logs.")],
    base_url: str | None = None,
    max_tokens: int | None = None,
    guided: bool | None = None,
    runs: Annotated[int, typer.Option(min=1)] = 2,
    jobs: Annotated[int, typer.Option(min=1, help="Cases at a time.")] = 4,
) -> None:
    numbers = range(1, runs + 1)
    logs = {c: folder / "{1}-{2}-{0}.jsonl".format(*c) for c in product(numbers, FLAWS, KINDS)}
    for log in logs.values():
        if (earlier := records(log)) and (other := earlier[0]["judge"]["model"]) != model:
            raise QpwmError(f"{log} is a case of {other}. Give each model its own folder.")
    options = {"model": model, "base_url": base_url, "max_tokens": max_tokens, "guided": guided}
    with ThreadPoolExecutor(jobs) as pool:
        left = [case for case, log in logs.items() if not ended(log)]
        list(pool.map(lambda case: judge(case, logs[case], **options), left))
    if len({records(log)[0]["judge"]["prompt"] for log in logs.values()}) > 1:
        raise QpwmError(
            f"{folder} mixes prompts, such as guided and not. Give each its own folder."
        )
    scores = {}
    for case, log in logs.items():
        if records(log)[-1]["event"] != "stopped":
            scores[case] = xq.replay_log(log).as_dict()
    sound = [one for case, one in scores.items() if case[2] == "sound"]
    clean = sum(one["S"] == one["CC_static"] == 1 for one in sound)
    print(f"{model} finished {len(scores)} of {len(logs)} cases.")
    print(f"It raised no false alarm on {clean} of {len(sound)} sound ones.")
    print("", *table(scores, numbers), "", *by_flaw(scores, numbers), "", sep="\n")
    print("Tallies are lower / equal / higher. The gap is the mean difference between two runs.")


if __name__ == "__main__":
    try:
        typer.run(main)
    except QpwmError as error:
        sys.exit(f"Error: {error}")

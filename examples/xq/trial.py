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
    """Read a log's whole lines as records. A log that does not exist has none."""
    lines = log.read_text().split("\n")[:-1] if log.exists() else []  # but one that was cut short
    return [json.loads(line) for line in lines]


def ended(log: Path) -> bool:
    """Say whether a case is over: it has a score, or a model's fault stopped it.

    After an interruption or a server's fault it is not, and is run again.
    """
    last = ({}, *records(log))[-1]
    finished = last.get("name") == "finish" and "error" not in last["result"]
    reason = last.get("reason", "")
    return finished or (
        reason.startswith(("The judge", "The forecaster")) and "early" not in reason
    )


def judge(case: Case, log: Path, **options: Any) -> None:
    """Judge one case afresh. A model's fault is printed, and any other is raised."""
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
    """List how far a component's score moved within each pair, where both were scored."""
    both = ([scores.get(case, {}).get(component) for case in pair] for pair in pairs)
    return [round(b - a, 9) for a, b in both if a is not None and b is not None]


def tally(moves: list[float]) -> str:
    """Count the moves that are down, none and up, as "3 / 2 / 0"."""
    counts = sum(m < 0 for m in moves), moves.count(0), sum(m > 0 for m in moves)
    return " / ".join(map(str, counts)) if moves else "-"


def table(scores: Scores, runs: range) -> Iterator[str]:
    """Yield the lines of the table of how each component answers to the flaws.

    Each tally is lower / equal / higher. Other flaws are the null: they should not count.
    """
    repeats = [
        ((a, *memo), (b, *memo)) for a, b in combinations(runs, 2) for memo in product(FLAWS, KINDS)
    ]
    headings = ["Component", "Sound memos", "Its flaws", "Other flaws"]
    headings += ["Second run", "Gap"] if repeats else []
    yield f"| {' | '.join(headings)} |"
    yield "|---" * len(headings) + "|"
    for component in COMPONENTS:
        cells = []
        for meant in (True, False):
            flaws = [flaw for flaw, lowered in FLAWS.items() if (component in lowered) == meant]
            pairs = [((*case, "sound"), (*case, "flawed")) for case in product(runs, flaws)]
            cells.append(tally(differences(scores, pairs, component)))
        sound = [report.get(component) for case, report in scores.items() if case[2] == "sound"]
        again = differences(scores, repeats, component)
        row = component, shown_mean(sound), *cells, tally(again), shown_mean(map(abs, again))
        yield f"| {' | '.join(row[: len(headings)])} |"


def by_flaw(scores: Scores, runs: range) -> Iterator[str]:
    """Yield the lines of the table that follows each planted finding alone.

    A whole component can fall for the wrong reason.
    """
    yield "| Flaw | Sound memos finished | Flawed ones | Its own finding |"
    yield "|---|---|---|---|"
    for flaw, subject in PLANTED.items():
        findings = {
            case: {f["subject"].lower(): f["score"] for f in report["findings"]}
            for case, report in scores.items()
            if case[1] == flaw
        }
        finished = (f"{sum(case[2] == kind for case in findings)} of {len(runs)}" for kind in KINDS)
        pairs = [((run, flaw, "sound"), (run, flaw, "flawed")) for run in runs]
        moves = tally(differences(findings, pairs, subject))
        yield f"| {flaw} | {' | '.join(finished)} | {moves} |"


def shown_mean(values: Iterable[float | None]) -> str:
    """Format the mean of the values that were measured, or a dash if none was."""
    measured = [value for value in values if value is not None]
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
    """Have a judge score each sound and flawed memo, and print whether it saw the flaws."""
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
    sound = [report for case, report in scores.items() if case[2] == "sound"]
    clean = sum(report["S"] == report["CC_static"] == 1 for report in sound)
    print(f"{model} finished {len(scores)} of {len(logs)} cases.")
    print(f"It raised no false alarm on {clean} of {len(sound)} sound ones.")
    print("", *table(scores, numbers), "", *by_flaw(scores, numbers), "", sep="\n")
    print("Tallies are lower / equal / higher. The gap is the mean difference between two runs.")


if __name__ == "__main__":
    try:
        typer.run(main)
    except QpwmError as error:
        sys.exit(f"Error: {error}")

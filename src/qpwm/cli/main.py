"""The qpwm command. Each subcommand imports what it needs, so that --help answers at once."""

import sys
from math import dist
from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Exit, Option

from qpwm.cli import check_plot, new_app, run
from qpwm.cli.diagnose import diagnose
from qpwm.cli.solve import solve
from qpwm.cli.xq import app as xq_app
from qpwm.errors import QpwmError

app = new_app()
app.add_typer(xq_app, name="xq")
app.command()(diagnose)
app.command()(solve)


@app.callback()
def qpwm() -> None:
    """Measure and train world models that keep the distinctions control needs."""


@app.command()
def iqd(
    histories_file: Annotated[
        Path, Argument(metavar="HISTORIES", help="The .npz file that export_heldout wrote.")
    ],
    latents_file: Annotated[
        Path, Argument(metavar="LATENTS", help="A row per history: .npy, .npz, .parquet or .csv.")
    ],
    plot: Annotated[Path, Option(help="The distance plot: .png, .pdf or .svg.")] = Path("iqd.png"),
    worst: Annotated[int, Option(min=0, max=1000, help="How many pairs to list.")] = 10,
    columns: Annotated[
        str | None,
        Option(help="The latent's columns or arrays: z0..z3,code or 'z*'. Nameless: 1, 2, ..."),
    ] = None,
    order: Annotated[
        str | None,
        Option(help="The column or array that holds each row's history, or none."),
    ] = None,
) -> None:
    """Score your model's latents beside chance and baselines, list the worst pairs, and plot."""
    check_plot(plot)
    from qpwm.collecting.histories import read_export
    from qpwm.scoring.latents import load_latents, longest
    from qpwm.scoring.score import score

    histories = read_export(histories_file)
    latents, how_read = load_latents(
        latents_file, len(histories), columns, order, longest(histories)
    )
    scored = score(latents, histories)
    print(f"{scored}\n\n{how_read}")
    if not histories.has_beliefs:
        return

    if pairs := scored.worst_pairs(worst):
        print("\nPairs that the tests separate and the model merges, worst first:")
        print(f"{'histories':>13}{'test':>7}{'model':>7}  beliefs about the hidden variable")
    for i, j in pairs:
        test, model = histories.distances([i, j])[0, 1], scored.scale * dist(latents[i], latents[j])
        beliefs = f"{histories.beliefs[i]} | {histories.beliefs[j]}"
        print(f"{i:6} {j:6}{test:7.3f}{model:7.3f}  {beliefs}")
    scored.plot(plot, worst)
    print(f"\nThe distance plot is {plot}")


@app.command(
    "run",
    context_settings={"allow_extra_args": True, "ignore_unknown_options": True},
    add_help_option=False,
)
def run_workflow(slurm: Annotated[bool, Option("--slurm")] = False) -> None:
    """Run the workflow in this folder: qpwm run --help lists its targets."""
    from qpwm.cli.run import launch

    # As they were typed: the parser drops a `--`, which Snakemake needs before a target.
    launch([word for word in sys.argv[sys.argv.index("run") + 1 :] if word != "--slurm"], slurm)


@app.command()
def doctor(
    results: Annotated[Path, Option(help="The folder whose disk is checked.")] = Path("results"),
) -> None:
    """Check the packages, GL, CUDA, the compiler, SLURM and the disk, and say what to do."""
    from qpwm.cli.doctor import findings

    levels = []
    for topic, level, text in findings(results):
        print(f"{topic:9}{level:9}{text}", flush=True)
        levels.append(level)
    raise Exit("problem" in levels)


# Extra arguments, so that one --config takes several pairs as Snakemake's does.
@app.command(context_settings={"allow_extra_args": True})
def estimate(
    context: Context,
    target: Annotated[str | None, Argument(help="all (the default), quickstart, ...")] = None,
    preset: Annotated[
        str | None, Option(help="smoke, laptop (the default), reference or paper.")
    ] = None,
    config: Annotated[
        list[str] | None, Option(metavar="KEY=VALUE ...", help="Settings, as for the workflow.")
    ] = None,
    configfile: Annotated[list[Path] | None, Option(help="A YAML file of settings.")] = None,
    cores: Annotated[int | None, Option(min=1, help="[default: all]")] = None,
) -> None:
    """Print the jobs, hours and disk that TARGET needs from scratch on this machine."""
    from qpwm.parsing import read_argument, read_yaml
    from qpwm.study.config.loading import load_settings
    from qpwm.study.workflow.layout import runnable

    words = [*(config or []), *filter(None, [target]), *context.args]
    targets = [word for word in words if "=" not in word] or ["all"]
    if len(targets) > 1:
        raise QpwmError(f"Give one target, and settings as KEY=VALUE; not {' '.join(targets)}.")
    layers = [
        *map(read_yaml, configfile or []),
        {"preset": preset} if preset else {},
        *(read_argument(word) for word in words if "=" in word),
    ]
    settings = runnable(load_settings(*layers), named=any("domains" in layer for layer in layers))

    from qpwm.cli.estimate import print_estimate  # only now, since torch is slow to import

    print_estimate(settings, layers, targets[0], cores)


@app.command()
def watch(
    what: Annotated[str, Argument(help="A domain's name, or a trained run's folder.")],
    agent: Annotated[
        str | None, Option(help="For a domain: optimal (the default), simulator-cem or random.")
    ] = None,
    split: Annotated[str, Option(help="id, shift or delay.")] = "id",
    seed: Annotated[int, Option(min=0, help="Chooses the episode.")] = 0,
    out: Annotated[Path | None, Option(help="[default: <domain>-<agent>.gif]")] = None,
) -> None:
    """Save a GIF of one episode, with the belief that its history gives beside it."""
    if out and out.suffix.lower() != ".gif":
        raise QpwmError(f"--out must name a .gif file, not {out}.")
    from qpwm.study.reports.watch import choose_player, save_episode

    player = choose_player(what, agent)
    out = out or Path(f"{player.domain}-{player.agent}.gif")
    print(f"{out}: {save_episode(out, player, split, seed)}")


@app.command()
def report(
    folder: Annotated[Path, Argument(help="A results folder, finished or not, or a copy of one.")],
    out: Annotated[Path, Option(help="A new folder, or an earlier copy.")] = Path("results/copy"),
) -> None:
    """Compute a run's statistics and report again, with no training, as a small copy of it."""
    from qpwm.study.workflow.rebuild import copy_study

    print(copy_study(folder, out))


def main() -> None:
    """Run the qpwm command."""
    # Windows writes to a file or a pipe in a code page, which may lack a memo's characters.
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    run(app)

"""The commands for a model or a task of one's own: `qpwm iqd` and `qpwm solve`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from qpwm.cli import check_plot
from qpwm.errors import QpwmError


def iqd(
    histories: Annotated[Path, Argument(help="The .npz file that export_heldout wrote.")],
    latents: Annotated[Path, Argument(help="A row per history: .npy, .npz, .parquet or .csv.")],
    plot: Annotated[Path, Option(help="The distance plot: .png, .pdf or .svg.")] = Path("iqd.png"),
    worst: Annotated[int, Option(min=0, max=1000, help="How many pairs to list.")] = 10,
) -> None:
    """Print the IQD of your model's latents and its worst pairs, and draw the distance plot."""
    check_plot(plot)
    from qpwm.analysis.ruler import MAX_HISTORIES, measure, worst_pairs
    from qpwm.store.exports import load_histories
    from qpwm.store.latents import load_latents

    export = load_histories(histories)
    rows = range(min(len(export), MAX_HISTORIES))
    read = load_latents(latents, len(export))
    measured = measure(read[rows], export.distances(rows))
    value, low, high = measured.iqd
    print(f"IQD {value:.3f} [{low:.3f}, {high:.3f}], at scale {measured.scale:.3g}")
    print(f"All pairs of {len(rows):,} histories; {export.origin}; latent size {read.shape[1]}.")
    print("The 95% interval resamples histories.")

    if pairs := worst_pairs(measured, worst):
        print("\nPairs that the tests separate and the model merges, worst first:")
        print(f"{'histories':>13}{'test':>7}{'model':>7}  beliefs")
    for i, j in pairs:
        distances = f"{measured.test[i, j]:7.3f}{measured.latent[i, j]:7.3f}"
        print(f"{i:6} {j:6}{distances}  {export.beliefs[i]} | {export.beliefs[j]}")

    from qpwm.reporting.geometry import ruler_figure
    from qpwm.store.files import writing

    with writing(plot) as scratch:
        ruler_figure(measured, pairs, export.origin).savefig(scratch, dpi=150)
    print(f"\nThe distance plot is {plot}")


def solve(
    file: Annotated[Path, Argument(help="A .pomdp file in Cassandra's format.")],
    discount: Annotated[float | None, Option(help="[default: the file's]")] = None,
) -> None:
    """Print the start belief's optimal value: exact if the beliefs close, else a lower bound."""
    from qpwm.analysis.belief_sets import DECIMALS
    from qpwm.analysis.solver import solve as solved
    from qpwm.domains.own.cassandra import read_pomdp

    pomdp = read_pomdp(file)
    pomdp = replace(pomdp, discount=pomdp.discount if discount is None else discount)
    if not 0 <= pomdp.discount < 1:
        raise QpwmError(
            f"With no end to the horizon, the discount must be at least 0 and below 1, not "
            f"{pomdp.discount:g}. Give one, as in --discount 0.95."
        )
    print(f"{pomdp}; discount {pomdp.discount:g}. Costs count as negative rewards.", flush=True)
    solution = solved(pomdp)
    (values,), n = solution.action_values(pomdp.start), len(solution.known)
    if solution.exact:
        print(f"Exact: the reachable beliefs close, at {n:,} that differ in {DECIMALS} decimals.")
    else:
        print(
            f"Point-based lower bound, from {n:,} beliefs: they do not close. "
            f"The last backup added {solution.residual:.1g}."
        )
    print(f"The best first action is {pomdp.actions[values.argmax()]}. The start belief's value:")
    print(f"{values.max():z.10g}")

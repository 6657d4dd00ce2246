"""The commands for a model or a task of one's own: `qpwm iqd` and `qpwm solve`."""

from dataclasses import replace
from math import dist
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
    """Score your model's latents beside chance and baselines, list the worst pairs, and plot."""
    check_plot(plot)
    from qpwm.io.exports import load_histories
    from qpwm.io.latents import load_latents
    from qpwm.scoring import score

    export = load_histories(histories)
    read = load_latents(latents, len(export))
    print(scored := score(read, export))

    if pairs := scored.worst_pairs(worst):
        print("\nPairs that the tests separate and the model merges, worst first:")
        print(f"{'histories':>13}{'test':>7}{'model':>7}  beliefs")
    for i, j in pairs:
        test, model = export.distances([i, j])[0, 1], scored.scale * dist(read[i], read[j])
        print(f"{i:6} {j:6}{test:7.3f}{model:7.3f}  {export.beliefs[i]} | {export.beliefs[j]}")
    scored.plot(plot, worst)
    print(f"\nThe distance plot is {plot}")


def solve(
    file: Annotated[Path, Argument(help="A .pomdp file in Cassandra's format.")],
    discount: Annotated[float | None, Option(help="[default: the file's]")] = None,
) -> None:
    """Print the start belief's optimal value: exact if the beliefs close, else a lower bound."""
    from qpwm.tasks.adapters.cassandra import read_pomdp
    from qpwm.tasks.tabular.belief_sets import DECIMALS
    from qpwm.tasks.tabular.solver import solve as solved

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

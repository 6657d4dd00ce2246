"""`qpwm solve`: the optimal value of a task in a .pomdp file."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from qpwm.errors import QpwmError


def solve(
    file: Annotated[Path, Argument(help="A .pomdp file in Cassandra's format.")],
    discount: Annotated[float | None, Option(help="[default: the file's]")] = None,
) -> None:
    """Print the start belief's optimal value: exact if the beliefs close, else a lower bound."""
    from qpwm.tasks.finite.belief_sets import DECIMALS
    from qpwm.tasks.finite.solver import solve as solve_pomdp
    from qpwm.tasks.pomdp_file.reading import read_pomdp

    pomdp = read_pomdp(file)
    pomdp = replace(pomdp, discount=pomdp.discount if discount is None else discount)
    if not 0 <= pomdp.discount < 1:
        raise QpwmError(
            f"With no end to the horizon, the discount must be at least 0 and below 1, not "
            f"{pomdp.discount:g}. Give one, as in --discount 0.95."
        )
    print(f"{pomdp}; discount {pomdp.discount:g}. Costs count as negative rewards.", flush=True)
    solution = solve_pomdp(pomdp)
    (values,) = solution.action_values(pomdp.start)
    n = len(solution.known)
    if solution.exact:
        print(f"Exact: the reachable beliefs close, at {n:,} that differ in {DECIMALS} decimals.")
    else:
        print(
            f"Point-based lower bound, from {n:,} beliefs: they do not close. "
            f"The last backup added {solution.residual:.1g}."
        )
    print(f"The best first action is {pomdp.actions[values.argmax()]}. The start belief's value:")
    print(f"{values.max():z.10g}")

"""Lay sequences out by time step."""

from qpwm.kernels.compiling import Indices, Table, Whole, kernel


@kernel
def pack(
    lengths: Indices, order: Indices, firsts: Table, widths: Indices, steps: Table, finals: Indices
) -> None:
    """List the steps of sequences time step after time step, taking the sequences in `order`.

    `order` has the longest first. It fills `widths` with the number of rows at each time, and
    `finals` with each sequence's last row. Each row of `firsts` numbers the sequences' first steps
    in some way, and that row of `steps` gets every packed step's number in the same way.
    """
    row = 0
    for time in range(len(widths)):
        widths[time] = 0
        for sequence in order:
            if lengths[sequence] <= time:
                break
            for kind in range(len(firsts)):
                steps[kind, row] = firsts[kind, sequence] + time
            finals[sequence] = row
            widths[time] += 1
            row += 1


@kernel
def renumber(values: Indices, scratch: Indices, distinct: Indices, count: Whole) -> int:
    """Replace each value by its index in `distinct`, appending to that list any value that is new.

    The list holds `count` values at first, and its new length is returned. `scratch` has an entry
    for each possible value, and may start as anything that is not negative.
    """
    for i in range(len(values)):
        value = values[i]
        if scratch[value] >= count or distinct[scratch[value]] != value:
            scratch[value], distinct[count] = count, value
            count += 1
        values[i] = scratch[value]
    return count

"""Lay sequences out by time step."""

from qpwm.kernels.compiling import Indices, Table, Whole, kernel


@kernel
def pack(
    lengths: Indices, order: Indices, firsts: Table, widths: Indices, steps: Table, finals: Indices
) -> None:
    """`order` lists the longest first. Each row of `steps` counts on from that of `firsts`."""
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
def renumber(values: Indices, places: Indices, distinct: Indices, count: Whole) -> int:
    """Each value becomes its place in `distinct`, which has `count` and grows. Returns that count.

    `places` has an entry for each possible value, and may hold anything not negative at first.
    """
    for i in range(len(values)):
        value = values[i]
        if places[value] >= count or distinct[places[value]] != value:
            places[value], distinct[count] = count, value
            count += 1
        values[i] = places[value]
    return count

"""Look for a twin: another reset that shows the same history, and hides something else.

`starts.py` redraws a reset a little at a time, so it cannot find one that lies far off, as -x does
where only abs(x) shows. A belief that lacks its twin is too sure.
"""

from collections.abc import Iterator
from itertools import islice, pairwise

import numpy as np

from qpwm.tasks.sampled.starts import Redrawer, Replays

_GRID, _HALVINGS, _ROOTS = 32, 32, 4  # values tried for a word; and crossings looked into


def has_twin(replays: Replays, redrawer: Redrawer) -> bool:
    """Say whether a search finds another reset that shows this history and ends elsewhere."""
    candidates = *_crossings(replays, redrawer), *_realigned(replays, redrawer)
    return any(map(replays.is_twin, candidates))


def _crossings(replays: Replays, redrawer: Redrawer) -> Iterator[np.ndarray]:
    """Yield candidate twins, by searching each word that shows for other values that look the same.

    It bisects for where one entry that the word moves comes back to the history's value.
    """
    for site, entries in redrawer.confined.items():
        (time, entry), present = min(entries), replays.output(site)

        def above(draw: float, site: int = site, time: int = time, entry: int = entry) -> bool:
            """Say whether this draw at the site puts the entry above the history's value."""
            return replays.exceeds(redrawer.only({site: draw}), time, entry)

        grid = [(draw, above(draw)) for draw in np.linspace(0, 1 - 2**-32, _GRID).tolist()]
        crossed = (
            (low, high, side)
            for (low, side), (high, other) in pairwise(grid)
            if side != other and not low <= present <= high
        )
        for low, high, side in islice(crossed, _ROOTS):
            for _ in range(_HALVINGS):
                middle = (low + high) / 2
                low, high = (middle, high) if above(middle) == side else (low, middle)
            yield from (redrawer.only({site: draw}) for draw in (low, high))


def _realigned(replays: Replays, redrawer: Redrawer) -> Iterator[np.ndarray]:
    """Yield candidate twins in which a hidden word changes how many words the reset takes.

    The later words are moved along to match, so that they still make the same numbers.
    """
    last_shown = max(redrawer.confined, default=0)
    for site in range(last_shown):
        for draw in (0.1, 0.5, 0.9):
            if extra := replays.words_taken(redrawer.only({site: draw})) - replays.taken:
                later = range(site + 1 + max(0, -extra), replays.taken)
                moved = {word + extra: replays.output(word) for word in later}
                yield redrawer.only(moved | {site: draw})

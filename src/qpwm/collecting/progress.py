"""The progress bar of `collect`: one line, which each stage starts again."""

from collections.abc import Iterator, Sequence
from typing import Any, Self

from tqdm import tqdm

_FORMAT = "{desc} {percentage:3.0f}%|{bar}| {elapsed}<{remaining}"


class Bar:
    """A progress bar that names the task and its present stage."""

    def __init__(self, shown: bool) -> None:
        self.name = ""  # the task's
        self._bar = tqdm(
            total=1, desc="starting", disable=not shown, leave=False, bar_format=_FORMAT, miniters=1
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._bar.close()

    def start(self, stage: str, total: int) -> None:
        """Begin a stage of `total` units."""
        self._bar.set_description_str(f"{self.name}: {stage}", refresh=False)
        self._bar.reset(total)

    def advance(self, count: int) -> None:
        """Count so many more units of the stage as done."""
        self._bar.update(count)

    def stages(self, stage: str, items: Sequence[Any]) -> Iterator[Any]:
        """Show a stage as its items are taken. They may grow meanwhile."""
        self.start(stage, len(items))
        for item in items:
            yield item
            self._bar.total = len(items)
            self.advance(1)

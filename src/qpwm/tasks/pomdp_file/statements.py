"""The words and numbers of a `.pomdp` file, and the line that each is on."""

import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, islice, pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np

from qpwm.errors import QpwmError

MAX_BYTES = 200_000_000
PREAMBLE = "discount", "values", "states", "actions", "observations"
KEYWORDS = *PREAMBLE, "start", "T", "O", "R"  # reserved, so each with a colon begins a statement

_HEAD = re.compile(rf"(?<![^\s:])({'|'.join(KEYWORDS)}|start\s+(?:in|ex)clude)\s*:")
_WORD = re.compile(r"(?:[-+]\s+(?=[\d.]))?[^\s:]+|:")  # a sign may stand apart from its number
_NUMBER = re.compile(r"[-+]?\s*([0-9]+(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]+)?")
_NOT_NUMERIC = re.compile(r"[^0-9eE+\-.\s]")
_PIECE = re.compile(r".{1,1000000}\S*", re.DOTALL)  # a list of all words would fill the memory


class Statement(NamedTuple):
    """One statement of the file: its keyword `head`, and the span of text up to the next one."""

    path: Path
    text: str  # of the whole file
    head: str
    start: int  # of what is still to be read
    stop: int

    @property
    def body(self) -> str:
        """The statement's text after its keyword, as far as it is still to be read."""
        return self.text[self.start : self.stop]

    def words(self) -> Iterator[str]:
        """Yield the words of the body one by one. A colon counts as a word."""
        return (word[0] for word in _WORD.finditer(self.text, self.start, self.stop))

    def error(self, cause: str, word: int | None = None) -> QpwmError:
        """Make an error that names the line of the word so numbered, or else of the statement."""
        at = self.start
        if word is not None:
            for found in islice(_WORD.finditer(self.text, self.start, self.stop), word + 1):
                at = found.start()
        line = self.text.count("\n", 0, at) + 1
        return QpwmError(f"{self.path}, line {line}: {cause}")

    def number(self, low: float = -1e100, high: float = 1e100) -> float:
        """Read the body as one number within bounds, quickly enough for a million such lines."""
        with suppress(ValueError):
            body = self.body
            value = float(body)
            if low <= value <= high and "_" not in body:  # float() would accept 1_000
                return value
        return self.numbers(1, low, high)[0]

    def numbers(self, count: int, low: float = -1e100, high: float = 1e100) -> np.ndarray:
        """Read the body as exactly `count` numbers within bounds, or raise an error on its line."""
        if (values := self._plain_numbers(count)) is None:
            values = np.fromiter(islice(self._checked_numbers(), count + 1), float)
        if len(values) != count:
            found = f"only {len(values):,}" if len(values) < count else "more"
            wanted = "one number" if count == 1 else f"{count:,} numbers"
            raise self.error(f"this {self.head} needs {wanted}, and has {found}.", count)
        if (outside := (values < low) | (values > high)).any():
            i = int(outside.argmax())
            raise self.error(f"{values[i]:g} is not between {low:g} and {high:g}.", i)
        return values

    def _plain_numbers(self, count: int) -> np.ndarray | None:
        """Read the body's numbers in bulk, or give None if it needs to be read word by word.

        It stops soon after it has more than `count`.
        """
        parts, left = [np.zeros(0)], count
        if not _NOT_NUMERIC.search(self.text, self.start, self.stop):
            with suppress(ValueError):
                for piece in _PIECE.finditer(self.text, self.start, self.stop):
                    parts.append(np.array(piece[0].split(), float))
                    left -= len(parts[-1])
                    if left < 0:
                        break
                return np.concatenate(parts)
        return None

    def _checked_numbers(self) -> Iterator[float]:
        """Yield the body's numbers one by one, and raise an error at a word that is none."""
        for i, word in enumerate(self.words()):
            if not _NUMBER.fullmatch(word):
                raise self.error(f"a number or a keyword was expected, not {quoted(word)}.", i)
            yield float("".join(word.split()))


def statements(path: Path) -> Iterator[Statement]:
    """Read a `.pomdp` file, drop its comments, and yield its statements in order."""
    try:
        if path.stat().st_size > MAX_BYTES:
            raise QpwmError(f"{path} is over the limit of {MAX_BYTES // 10**6} MB.")
        text = re.sub(r"#.*", "", path.read_text(encoding="utf-8-sig", errors="replace"))
    except OSError as error:
        raise QpwmError(f"{path} cannot be read ({error.strerror}). Check the path.") from None
    if (at := text.find("\N{REPLACEMENT CHARACTER}")) >= 0:
        raise Statement(path, text, "", at, at).error("this is not UTF-8 text. Save it as UTF-8.")
    first = _HEAD.search(text)
    before = Statement(path, text, "", 0, first.start() if first else len(text))
    if stray := next(before.words(), ""):
        raise before.error(
            f"a .pomdp file begins with lines like 'states:', not {quoted(stray)}.", 0
        )
    for head, following in pairwise(chain(_HEAD.finditer(text), [None])):
        assert head
        stop = following.start() if following else len(text)
        yield Statement(path, text, " ".join(head[1].split()), head.end(), stop)


def quoted(word: str) -> str:
    """Quote a word of the file for an error message, cut to 40 characters."""
    return repr(word if len(word) <= 40 else f"{word[:40]}...")

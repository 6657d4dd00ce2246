"""The judge's calculator. It parses numbers, + - * / ** and brackets, and nothing else."""

import math
import operator
import re
from collections.abc import Callable, Mapping

from qpwm.errors import QpwmError

MAX_LENGTH = 500
MAX_DEPTH = 20
MAX_EXPONENT = 100
MAX_SIZE = 1e30

_NUMBER = r"(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?"
_TOKEN = re.compile(rf"{_NUMBER}|\*\*|\S")
_SUMS = {"+": operator.add, "-": operator.sub}
_PRODUCTS = {"*": operator.mul, "/": operator.truediv}


def evaluate(expression: str, replacing: Mapping[float, float] | None = None) -> float:
    """Compute the value of an expression. `replacing` swaps any of its numbers for others."""
    if len(expression) > MAX_LENGTH:
        raise QpwmError(f"An expression may have at most {MAX_LENGTH} characters.")
    parser = _Parser(tokens_of(expression), replacing or {})
    try:
        value = parser.sum(depth=0)
    except QpwmError:
        raise
    except (ArithmeticError, ValueError):
        raise QpwmError("The expression divides by 0, overflows or has no real value.") from None
    parser.expect("")
    return value


def tokens_of(expression: str) -> list[str]:
    """Split an expression into its numbers, operators and brackets."""
    return _TOKEN.findall(expression)


def numbers_in(expression: str) -> list[float]:
    """List the distinct numbers in an expression, in ascending order and without signs."""
    return sorted({float(number) for number in re.findall(_NUMBER, expression)})


class _Parser:
    """Evaluates tokens by recursive descent, with one method for each level of precedence."""

    def __init__(self, tokens: list[str], replacing: Mapping[float, float]) -> None:
        self.unread = ["", *reversed(tokens)]  # the next token is last, and "" is the end
        self.replacing = replacing

    def sum(self, depth: int) -> float:
        """Evaluate a sum of products, which is a whole expression."""
        return self.chain(_SUMS, lambda: self.chain(_PRODUCTS, lambda: self.factor(depth)))

    def chain(self, operators: Mapping[str, Callable], operand: Callable[[], float]) -> float:
        """Evaluate operands joined by these operators, from left to right."""
        value = operand()
        while self.unread[-1] in operators:
            value = _bounded(operators[self.unread.pop()](value, operand()))
        return value

    def factor(self, depth: int) -> float:
        """Evaluate an atom with any signs before it, and any exponent after it."""
        if depth > MAX_DEPTH:
            raise QpwmError(f"An expression may nest at most {MAX_DEPTH} deep.")
        if self.unread[-1] in _SUMS:
            return _SUMS[self.unread.pop()](0.0, self.factor(depth + 1))
        base = self.atom(depth)
        if self.unread[-1] not in ("**", "^"):
            return base
        self.unread.pop()
        if abs(exponent := self.factor(depth + 1)) > MAX_EXPONENT:
            raise QpwmError(f"An exponent may be at most {MAX_EXPONENT} in size.")
        return _bounded(math.pow(base, exponent))

    def atom(self, depth: int) -> float:
        """Evaluate a number, or an expression in brackets."""
        if re.fullmatch(_NUMBER, self.unread[-1]):
            number = _bounded(float(self.unread.pop()))
            return self.replacing.get(number, number)
        self.expect("(")
        value = self.sum(depth + 1)
        self.expect(")")
        return value

    def expect(self, token: str) -> None:
        """Consume the next token, and refuse the expression unless it is this one."""
        if (found := self.unread.pop()) != token:
            raise QpwmError(
                f"Unexpected {repr(found) if found else 'end'}. Use only plain numbers "
                "(0.12 for 12%, no $ or commas), + - * / ** and round brackets."
            )


def _bounded(value: float) -> float:
    """Return a value, or refuse it if it is NaN or larger than MAX_SIZE."""
    if not abs(value) <= MAX_SIZE:
        raise QpwmError(f"A number may be at most {MAX_SIZE:g} in size.")
    return value

"""Evaluates arithmetic with two stacks: one of values, and one of operators that wait their turn."""

import math
import operator
from collections.abc import Callable


class Calculator:
    def __init__(self) -> None:
        self.operators: dict[str, Callable[[float, float], float]] = {
            "+": operator.add,
            "-": operator.sub,
            "*": operator.mul,
            "/": operator.truediv,
        }
        self.precedence = {"+": 1, "-": 1, "*": 2, "/": 2}

    def evaluate(self, text: str) -> float | None:
        """The value of an expression such as "3 + 5", or None if it is blank."""
        tokens = text.split()
        return self._evaluate_infix(tokens) if tokens else None

    def _evaluate_infix(self, tokens: list[str]) -> float:
        values: list[float] = []
        operators: list[str] = []
        for position, token in enumerate(tokens):
            if token in self.operators:
                if position % 2 == 0:
                    raise ValueError(f"not enough operands for operator {token}")
                while operators and self.precedence[operators[-1]] >= self.precedence[token]:
                    self._apply_operator(operators, values)
                operators.append(token)
            else:
                try:
                    values.append(float(token))
                except ValueError:
                    raise ValueError(f"invalid token: {token}") from None
                if position % 2 == 1:
                    raise ValueError(f"an operator is missing before {token}")
        while operators:
            self._apply_operator(operators, values)
        if not math.isfinite(values[0]):
            raise ValueError("the result is not a finite number")
        return values[0]

    def _apply_operator(self, operators: list[str], values: list[float]) -> None:
        symbol = operators.pop()
        if len(values) < 2:
            raise ValueError(f"not enough operands for operator {symbol}")
        right, left = values.pop(), values.pop()
        if symbol == "/" and right == 0:
            raise ValueError("division by zero")
        values.append(self.operators[symbol](left, right))

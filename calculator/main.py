"""A calculator for the command line: the sample project that the agent works on."""

import sys

from pkg.calculator import Calculator
from pkg.render import format_json_output


def main() -> int:
    if len(sys.argv) < 2:
        print("Calculator App")
        print('Usage: python main.py "3 + 5"    (with spaces around each operator)')
        return 0

    expression = " ".join(sys.argv[1:])
    try:
        result = Calculator().evaluate(expression)
    except ValueError as error:
        print(f"Error: {error}")
        return 1
    if result is None:
        print("Error: the expression is blank")
        return 1
    print(format_json_output(expression, result))
    return 0


if __name__ == "__main__":
    sys.exit(main())

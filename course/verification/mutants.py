"""Makes mutants: copies of a solution with one small change, such as a learner might make by mistake."""

import ast
import copy
import difflib
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

Code = ast.expr | ast.stmt
OPPOSITES: dict[type[ast.cmpop], type[ast.cmpop]] = {
    ast.Eq: ast.NotEq,
    ast.NotEq: ast.Eq,
    ast.In: ast.NotIn,
    ast.NotIn: ast.In,
    ast.Is: ast.IsNot,
    ast.IsNot: ast.Is,
    ast.Lt: ast.GtE,
    ast.LtE: ast.Gt,
    ast.Gt: ast.LtE,
    ast.GtE: ast.Lt,
}


class Mutant(NamedTuple):
    name: str  # the file, the start of the line, and the change. It does not depend on line numbers.
    files: dict[str, str]


class Change(NamedTuple):
    line: int
    description: str
    old: Code
    new: str


def mutants(before: dict[str, str], after: dict[str, str]) -> Iterator[Mutant]:
    """Only the lines that are new in `after` are changed, since only they belong to this exercise."""
    for file, text in after.items():
        if not file.endswith(".py"):
            continue
        lines = text.splitlines()
        new_lines = added_lines(before.get(file, "").splitlines(), lines)
        seen = Counter[str]()
        for node in walk(ast.parse(text)):
            for change in changes_of(node):
                if change.line in new_lines:
                    name = f"{file}: {lines[change.line - 1].strip()[:50].rstrip()} | {change.description}"
                    seen[name] += 1
                    name += f" ({seen[name]})" if seen[name] > 1 else ""
                    yield Mutant(name, after | {file: apply(change, text)})


def added_lines(before: list[str], after: list[str]) -> set[int]:
    blocks = difflib.SequenceMatcher(None, before, after, autojunk=False).get_opcodes()
    return {index + 1 for kind, _, _, start, end in blocks if kind != "equal" for index in range(start, end)}


def walk(node: ast.AST) -> Iterator[ast.AST]:
    """Leaves out docstrings, and the inside of f-strings, which Python's versions parse differently."""
    if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
        return
    yield node
    if not isinstance(node, ast.JoinedStr):
        for child in ast.iter_child_nodes(node):
            yield from walk(child)


def changes_of(node: ast.AST) -> Iterator[Change]:
    match node:
        case ast.Expr() | ast.Assign() | ast.AugAssign() | ast.Return(value=None):
            yield Change(node.lineno, "drop the statement", node, "pass")
        case ast.Return(value=ast.expr() as value):
            yield Change(node.lineno, "drop return", node, ast.unparse(value))
        case ast.If(test=test) | ast.IfExp(test=test):
            yield Change(test.lineno, "always true", test, "True")
            yield Change(test.lineno, "always false", test, "False")
        case ast.Compare():
            yield from changed_comparisons(node)
        case ast.BoolOp():
            other = ast.BoolOp(ast.Or() if isinstance(node.op, ast.And) else ast.And(), node.values)
            yield Change(node.lineno, "swap and with or", node, ast.unparse(other))
            for index in range(len(node.values)):
                yield without(node, "values", index)
        case ast.List(ctx=ast.Load()) | ast.Set():
            for index in range(len(node.elts)):
                yield without(node, "elts", index)
        case ast.Call():
            for index in range(len(node.keywords)):
                yield without(node, "keywords", index)
            for index in range(len(node.args) - 1):
                swapped = copy.deepcopy(node)
                swapped.args.insert(index, swapped.args.pop(index + 1))
                first, second = (ast.unparse(argument)[:25] for argument in node.args[index : index + 2])
                yield Change(node.lineno, f"swap {first} with {second}", node, ast.unparse(swapped))
        case ast.JoinedStr():
            template = "".join(
                str(part.value) if isinstance(part, ast.Constant) else "{value}" for part in node.values
            )
            yield Change(node.lineno, "drop the f of the f-string", node, repr(template))
            yield Change(node.lineno, "the f-string becomes 'XX'", node, "'XX'")
        case ast.Constant(value=bool() | int() | str() as old):
            new = "XX" if isinstance(old, str) else not old if isinstance(old, bool) else old + 1
            yield Change(node.lineno, f"{repr(old)[:25]} becomes {new!r}", node, repr(new))


def changed_comparisons(node: ast.Compare) -> Iterator[Change]:
    operators = [OPPOSITES[type(node.ops[0])]]
    if isinstance(node.ops[0], ast.NotEq) and isinstance(node.comparators[0], ast.Constant):
        operators += [ast.Lt, ast.Gt]  # each is half of !=, so it is right for some values
    for operator in operators:
        new = ast.unparse(ast.Compare(node.left, [operator(), *node.ops[1:]], node.comparators))
        yield Change(node.lineno, new, node, new)


def without(node: ast.expr, field: str, index: int) -> Change:
    shorter = copy.deepcopy(node)
    dropped = getattr(shorter, field).pop(index)
    return Change(dropped.lineno, f"drop {ast.unparse(dropped)[:25].rstrip()}", node, ast.unparse(shorter))


def apply(change: Change, text: str) -> str:
    old, lines = change.old, text.encode().splitlines(keepends=True)  # columns are counted in bytes
    start = len(b"".join(lines[: old.lineno - 1])) + old.col_offset
    end = len(b"".join(lines[: (old.end_lineno or 0) - 1])) + (old.end_col_offset or 0)
    new = f"({change.new})" if isinstance(old, ast.expr) else change.new
    return text.encode()[:start].decode() + new + text.encode()[end:].decode()

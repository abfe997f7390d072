"""Changes the rules in one small way at a time, and lists the changes that their tests do not notice.

    python benchmarks/mutation.py [NAME...]     # such as kill_timeout; by default every rule

Each mutant is compiled in memory and tested in a fork, so no file changes. A rule's mutants face only
that rule's own tests.
"""

import ast
import copy
import os
import signal
import sys
from importlib.machinery import SourceFileLoader
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
RULES = ROOT / "src" / "drainproof" / "judging" / "rules"

# `<` for `<=` is left out: times are floats, and no promise turns on two of them being equal.
SWAPS = {
    ast.Lt: ast.GtE, ast.LtE: ast.Gt, ast.Gt: ast.LtE, ast.GtE: ast.Lt,
    ast.Eq: ast.NotEq, ast.NotEq: ast.Eq, ast.In: ast.NotIn, ast.NotIn: ast.In,
    ast.Is: ast.IsNot, ast.IsNot: ast.Is,
    ast.Add: ast.Sub, ast.Sub: ast.Add, ast.Mult: ast.Add, ast.And: ast.Or, ast.Or: ast.And,
}  # fmt: skip
OPPOSITES = {"min": "max", "max": "min", "any": "all", "all": "any"}


def variants(node):
    """What one node could wrongly have been."""

    def changed(**fields):
        other = copy.copy(node)
        vars(other).update(fields)
        return other

    if type(getattr(node, "op", None)) in SWAPS:
        yield changed(op=SWAPS[type(node.op)]())
    match node:
        case ast.Compare():
            for n, operator in enumerate(node.ops):
                yield changed(ops=[*node.ops[:n], SWAPS[type(operator)](), *node.ops[n + 1 :]])
        case ast.BoolOp(op=ast.And(), values=values):
            for n in range(len(values)):
                yield changed(values=[*values[:n], ast.Constant(True), *values[n + 1 :]])
        case ast.UnaryOp(op=ast.Not()):
            yield node.operand
        case ast.Name(id=name) if name in OPPOSITES:
            yield changed(id=OPPOSITES[name])
        case ast.Constant(value=float(value)) if value:
            yield ast.Constant(value * 2)
        case ast.Expr(value=ast.Yield() | ast.YieldFrom()):
            yield ast.If(ast.Constant(False), [node], [])


def deciding(node):
    """The nodes that bear on a verdict: not annotations, nor the wording of a message."""
    for field, value in ast.iter_fields(node):
        for child in value if isinstance(value, list) else [value]:
            is_wording = isinstance(child, ast.JoinedStr) or field in ("annotation", "returns")
            if isinstance(child, ast.AST) and not is_wording:
                yield child
                yield from deciding(child)


class Swap(ast.NodeTransformer):
    def __init__(self, old, new):
        self.old, self.new = old, new

    def visit(self, node):
        return self.new if node is self.old else self.generic_visit(node)


def tests_pass(path=None, tree=None, old=None, new=None):
    if (child := os.fork()) == 0:
        signal.alarm(120)
        for stream in 1, 2:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
        own = []
        if path:
            code = compile(ast.fix_missing_locations(Swap(old, new).visit(tree)), path, "exec")
            usual = SourceFileLoader.get_code
            SourceFileLoader.get_code = lambda self, name: (
                code if Path(self.path) == path else usual(self, name)
            )
            own = list((ROOT / "tests" / "rules").glob(f"test_{path.stem}.py"))
        os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
        files = own or [ROOT / "tests" / "rules"]
        options = ["-x", "--assert=plain", "--noconftest", "--tb=no", "-p", "no:cacheprovider"]
        os._exit(int(pytest.main([*options, *map(str, files)])))
    return os.waitpid(child, 0)[1] == 0


def main(names):
    if not tests_pass():
        sys.exit("the rules' tests fail without any mutation")
    total = survived = 0
    for path in sorted(RULES.glob("[a-z]*.py")):
        tree = ast.parse(path.read_text())
        for old in deciding(tree) if not names or path.stem in names else ():
            for new in variants(old):
                total += 1
                if tests_pass(path, tree, old, new):
                    survived += 1
                    change = " ".join(f"{ast.unparse(old)}  ->  {ast.unparse(new)}".split())
                    print(f"{path.name}:{old.lineno}: {change}", flush=True)
    print(f"{total - survived} of {total} mutants were caught")


if __name__ == "__main__":
    main(sys.argv[1:])

"""Changes the rules and the bugs' causes in one small way at a time, and lists what no test notices.

    python benchmarks/mutation.py [NAME...]     # such as kill_timeout, or volumes; by default everything
    python benchmarks/mutation.py bugs          # every cause

Each mutant is compiled in memory and tested in a fork, so no file changes. A rule's mutants face only
that rule's own tests, and a cause's only the histories of the bugs in its module and the made-up ones.
"""

import ast
import copy
import os
import signal
import sys
from importlib import import_module
from importlib.machinery import SourceFileLoader
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
RULES = ROOT / "src" / "drainproof" / "judging" / "rules"
BUGS = ROOT / "src" / "drainproof" / "bugs"
OPTIONS = ["-x", "--assert=plain", "--noconftest", "--tb=no", "-p", "no:cacheprovider"]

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


def passes(test, *arguments):
    """`test` runs in a fork, and returns its exit status."""
    if (child := os.fork()) == 0:
        signal.alarm(120)
        for stream in 1, 2:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
        try:
            os._exit(int(test(*arguments)))
        finally:
            os._exit(1)
    return os.waitpid(child, 0)[1] == 0


def compiled(path, tree, old, new):
    return compile(ast.fix_missing_locations(Swap(old, new).visit(tree)), path, "exec")


def test_rule(path=None, *mutation):
    own = []
    if path:
        code, usual = compiled(path, *mutation), SourceFileLoader.get_code
        SourceFileLoader.get_code = lambda self, name: code if Path(self.path) == path else usual(self, name)
        own = list((ROOT / "tests" / "rules").glob(f"test_{path.stem}.py"))
    return pytest.main([*OPTIONS, *map(str, own or [ROOT / "tests" / "rules"])])


def report(kind, trials):
    """`trials` yields each mutant, with whether its tests still passed."""
    total = survived = 0
    for path, old, new, passed in trials:
        total, survived = total + 1, survived + passed
        if passed:
            change = " ".join(f"{ast.unparse(old)}  ->  {ast.unparse(new)}".split())
            print(f"{path.name}:{old.lineno}: {change}", flush=True)
    print(f"{total - survived} of {total} mutants of the {kind} were caught", flush=True)


def rule_trials(paths):
    if not passes(test_rule):
        sys.exit("the rules' tests fail without any mutation")
    for path in paths:
        tree = ast.parse(path.read_text())
        for old in deciding(tree):
            for new in variants(old):
                yield path, old, new, passes(test_rule, path, tree, old, new)


class Causes:
    """A pytest plugin. The histories are loaded once, and each fork swaps one function's code."""

    def __init__(self, paths):
        self.paths = paths

    def pytest_runtestloop(self, session):
        report("causes", self.trials(session))
        return True

    def trials(self, session):
        for path in self.paths:
            module = import_module(f"drainproof.bugs.{path.stem}")
            items = [item for item in session.items if "/" not in item.name or f"[{path.stem}/" in item.name]
            if self.run(session, items):
                pytest.exit("the bugs' tests fail without any mutation", 1)
            for tree in (
                node for node in ast.parse(path.read_text()).body if isinstance(node, ast.FunctionDef)
            ):
                tree.decorator_list = []
                for old in deciding(tree):
                    for new in variants(old):
                        yield path, old, new, passes(self.test, session, items, module, tree, old, new)

    def test(self, session, items, module, tree, old, new):
        mutated = dict(vars(module))
        exec(compiled(module.__file__, ast.Module([tree], []), old, new), mutated)
        getattr(module, tree.name).__code__ = mutated[tree.name].__code__
        return self.run(session, items)

    def run(self, session, items):
        for item in items:
            if not session.testsfailed:
                item.ihook.pytest_runtest_protocol(item=item, nextitem=None)
        return session.testsfailed


def main(names):
    os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    rules = [path for path in sorted(RULES.glob("[a-z]*.py")) if not names or path.stem in names]
    areas = [path for path in sorted(BUGS.glob("*.py")) if "\n@Bug(" in path.read_text()]
    areas = [path for path in areas if not names or {path.stem, "bugs"} & set(names)]
    if not (rules or areas):
        sys.exit(f"there is no rule and no module of bugs named {', '.join(names)}")
    if rules:  # first, while no rule has been imported
        report("rules", rule_trials(rules))
    if areas:
        quiet = ["--assert=plain", "--noconftest", "-s", "-p", "no:cacheprovider", "-p", "no:terminal"]
        slow = "test_no_cause_could_be or test_every_ or test_an_unrelated_fault"
        sys.exit(
            pytest.main(
                [*quiet, "-k", f"not ({slow})", str(ROOT / "tests" / "test_bugs.py")], [Causes(areas)]
            )
        )


if __name__ == "__main__":
    main(sys.argv[1:])

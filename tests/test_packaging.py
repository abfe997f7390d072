"""What the wheel carries, and how the modules may depend on each other."""

import ast
import graphlib
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

import drainproof as package

ROOT = Path(__file__).parent.parent
SOURCE = ROOT / "src"


def test_the_wheel_carries_the_suites_and_lists_the_same_tests(drainproof, tmp_path):
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True
    )
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "site")
    bundle = tmp_path / "site/drainproof/_bundle"

    def files(folder):
        paths = (path for part in ("e2e", "jobs", "fixtures") for path in (folder / part).rglob("*.*"))
        return {path.relative_to(folder) for path in paths if path.suffix != ".pyc"}

    def tests(output):
        return {line for line in output.splitlines() if line.startswith("e2e/")}

    assert files(bundle) == files(ROOT)
    with (bundle / "e2e/test_force.py").open("a") as file:
        file.write("def test_only_in_the_wheel(): pass\n")
    from_wheel = drainproof("run", "--co", "-q", "--assert=plain", env={"PYTHONPATH": str(tmp_path / "site")})
    in_checkout = [sys.executable, "-m", "pytest", "--co", "-q", "--assert=plain"]
    from_checkout = subprocess.check_output(in_checkout, cwd=ROOT, text=True)
    assert tests(from_wheel.stdout) == tests(from_checkout) | {"e2e/test_force.py::test_only_in_the_wheel"}


def name_of(path):
    return ".".join(path.relative_to(SOURCE).with_suffix("").parts).removesuffix(".__init__")


MODULES = {name_of(path): path for path in SOURCE.rglob("*.py")}


def imports_of(module):
    return imports_in(MODULES[module])


def imports_in(path):
    """Also those inside functions."""
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            for alias in node.names:
                yield full if (full := f"{node.module}.{alias.name}") in MODULES else node.module


def within(module, *parents):
    return any(f"{module}.".startswith(f"{parent}.") for parent in parents)


def test_there_is_no_import_cycle():
    graphlib.TopologicalSorter({module: set(imports_of(module)) for module in MODULES}).prepare()


# Each may import only those before it.
LAYERS = [
    "errors", "support", "history", "model", "budgets", "judging.rules", "bugs", "judging", "programs",
    "nomad", "reach", "report", "callers", "backends", "scenario", "twisting", "twists", "csi", "live",
    "running", "diff", "gate", "rehearse", "explore", "planning", "ready", "managed",
    "plugin", "commands", "cli", "__main__",
]  # fmt: skip


def layer_of(module):
    return max((layer for layer in LAYERS if within(module, f"drainproof.{layer}")), key=len)


def test_every_module_has_a_layer_and_the_root_holds_only_entry_points_and_errors():
    assert {layer_of(module) for module in MODULES if module != "drainproof"} == set(LAYERS)
    in_root = {path.stem for path in (SOURCE / "drainproof").glob("*.py")}
    assert in_root == {"__init__", "__main__", "cli", "errors"}


@pytest.mark.parametrize("layer", LAYERS)
def test_imports_point_only_down(layer):
    modules = [module for module in MODULES if module != "drainproof" and layer_of(module) == layer]
    ours = [(m, used) for m in modules for used in imports_of(m) if within(used, "drainproof")]

    assert [(m, used) for m, used in ours if LAYERS.index(layer_of(used)) > LAYERS.index(layer)] == []


def used_by(layer):
    modules = [module for module in MODULES if within(module, f"drainproof.{layer}")]
    assert modules
    return {used for module in modules for used in imports_of(module)}


@pytest.mark.parametrize(("layer", "stranger"), [("judging", "nomad"), ("scenario", "live")])
def test_a_layer_does_without(layer, stranger):
    assert {used for used in used_by(layer) if within(used, f"drainproof.{stranger}")} == set()


def test_the_model_knows_only_the_types_of_a_history():
    others = {
        used for used in used_by("model") if not within(used, "drainproof.model", *sys.stdlib_module_names)
    }

    assert others == {f"drainproof.history.{name}" for name in ("records", "actions", "lives")}


def test_only_the_plugin_knows_pytest():
    users = {module for module in MODULES if any(within(used, "pytest") for used in imports_of(module))}

    assert users
    assert {module for module in users if not within(module, "drainproof.plugin")} == set()


def test_every_public_name_can_be_imported():
    assert [name for name in package.__all__ if getattr(package, name) is None] == []


def test_the_suites_use_only_the_public_api():
    used = {name for path in (ROOT / "e2e").glob("*.py") for name in imports_in(path)}

    assert {name for name in used if within(name, "drainproof")} == {"drainproof", "drainproof.csi"}

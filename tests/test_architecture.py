"""Imports run one way through the layers, and analysis loads nothing heavy."""

import ast
import graphlib
import subprocess
import sys
from pathlib import Path

import pytest

import savar
from savar import algorithms
from savar.algorithms.bellman import BellmanRule
from savar.problem.algorithms import Algorithm, Method, Rule

PACKAGE = Path(savar.__file__).parent
LEVELS = {
    "printable": -1,
    "errors": 0,
    "numerics": 1,
    "models": 2,
    "examples": 3,
    "problem": 3,
    "theory": 4,
    "simulation": 4,
    "algorithms": 5,
    "rules": 6,
    "studies": 6,
    "presentation": 7,
    "__main__": 8,
    "plots": 8,
}


def imported_layers(node, function=None):
    """Each savar layer that the code imports, with the function in which it does so."""
    for child in ast.iter_child_nodes(node):
        names = []
        if isinstance(child, ast.Import):
            names = [alias.name for alias in child.names]
        elif isinstance(child, ast.ImportFrom):
            assert child.level == 0, "use absolute imports"
            names = [f"{child.module}.{alias.name}" for alias in child.names]
        for name in names:
            package, _, inside = name.partition(".")
            if package == "savar" and inside != "__version__":
                # A public name, or the bare package, could reach any layer.
                layer = inside.split(".")[0]
                yield layer if layer in LEVELS else "presentation", function
        inner = child.name if isinstance(child, ast.FunctionDef) else function
        yield from imported_layers(child, inner)


def violations(layer, source):
    return [
        other
        for other, function in imported_layers(ast.parse(source))
        if other != layer
        and LEVELS[other] >= LEVELS[layer]
        and (other, function) != ("presentation", "plot")
    ]


def test_imports_follow_the_layers():
    found = {}
    for path in PACKAGE.rglob("*.py"):
        layer = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
        source = path.read_text(encoding="utf-8")
        if layer not in ("__init__", "rules") and (wrong := violations(layer, source)):
            found[str(path.relative_to(PACKAGE))] = wrong
    assert found == {}


@pytest.mark.parametrize(
    "source",
    ["from savar.simulation import runs", "def f():\n  import savar.studies", "import savar"],
)
def test_the_layer_check_can_fail(source):
    assert violations("theory", source)


def test_analysis_loads_nothing_heavy():
    script = (
        "import sys, savar; savar.linearize(savar.examples.six_state()).optimal_gain(); "
        "print([m for m in ('numba', 'sympy', 'matplotlib', 'pandas') if m in sys.modules])"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[]"


def test_submodules_can_be_imported_from():
    from savar.examples import six_state
    from savar.plots import gain_curve

    assert (six_state, gain_curve) == (savar.examples.six_state, savar.plots.gain_curve)


def test_every_public_name_exists_and_is_documented():
    reference = (Path(__file__).parents[1] / "docs" / "api.md").read_text(encoding="utf-8")
    for name in savar.__all__:
        assert getattr(savar, name).__doc__, name
        assert f"`{name}" in reference or f"savar.{name}" in reference, name


def modules():
    for path in sorted(PACKAGE.rglob("*.py")):
        parts = path.relative_to(PACKAGE.parent).with_suffix("").parts
        yield ".".join(parts).removesuffix(".__init__"), ast.parse(path.read_text(encoding="utf-8"))


def imported_modules(node, known):
    """Those of savar, wherever they are imported, except inside a result's `plot` method."""
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.Import):
            yield from (alias.name for alias in child.names if alias.name in known)
        elif isinstance(child, ast.ImportFrom) and child.module in known:
            for alias in child.names:
                inner = f"{child.module}.{alias.name}"
                yield inner if inner in known else child.module
        elif getattr(child, "name", None) != "plot":
            yield from imported_modules(child, known)


TREES = dict(modules())
IMPORTS = {name: set(imported_modules(tree, TREES)) for name, tree in TREES.items()}


def test_the_catalogue_uses_public_names_only():
    assert IMPORTS["savar.rules"] == {"savar"}
    used = [node for node in ast.walk(TREES["savar.rules"]) if isinstance(node, ast.Attribute)]
    assert {node.attr for node in used if ast.unparse(node.value) == "savar"} <= set(savar.__all__)


def test_no_import_is_circular():
    graphlib.TopologicalSorter(IMPORTS).prepare()


def test_an_algorithms_theory_and_kernel_share_nothing():
    for name, imported in IMPORTS.items():
        side = {"theory", "kernel"} & set(name.split(".")[2:])
        if name.startswith("savar.algorithms.") and side:
            other = {"theory": {"kernel", "simulation"}, "kernel": {"theory"}}[side.pop()]
            assert not [each for each in imported if other & set(each.split("."))], name


def test_describing_an_algorithm_loads_neither_its_theory_nor_its_kernel():
    script = (
        "import re, sys, savar; savar.Zap(savar.QLearning()); "
        "print([m for m in sys.modules if re.match('savar.*[.](theory|kernel|simulation)', m)])"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[]"


def concrete_algorithms(base=Algorithm):
    for each in base.__subclasses__():
        if each.__module__.startswith("savar.algorithms"):
            yield each.__name__, each.__module__
        yield from concrete_algorithms(each)


def classes_tested(tree):
    """The names in each isinstance, issubclass, class pattern and comparison with type()."""
    for node in ast.walk(tree):
        called = {
            getattr(each.func, "id", "")
            for each in (node, getattr(node, "left", None))
            if isinstance(each, ast.Call)
        }
        compares = isinstance(node, ast.Compare) and "type" in called
        if compares or called & {"isinstance", "issubclass"} or isinstance(node, ast.MatchClass):
            yield from (getattr(each, "id", getattr(each, "attr", "")) for each in ast.walk(node))


def test_only_an_algorithm_tests_its_own_class():
    homes = dict(concrete_algorithms())
    assert set(algorithms.__all__) <= set(homes)
    found = {
        (name, tested)
        for name, tree in TREES.items()
        for tested in classes_tested(tree)
        if homes.get(tested, name) != name
    }
    assert found == set()


@pytest.mark.parametrize(
    "source",
    ["isinstance(a, TD | rules.Zap)", "type(a) is Zap", "match a:\n  case Zap(): pass"],
)
def test_the_class_check_can_fail(source):
    assert "Zap" in classes_tested(ast.parse(source))


@pytest.mark.parametrize("base", [Rule, BellmanRule, Method])
def test_an_unknown_algorithm_is_an_error_and_not_watkins_rule(base):
    class Mine(base):
        pass

    mdp, mine = savar.examples.six_state(), Mine(savar.QLearning()) if base is Method else Mine()
    for use in (
        lambda: savar.linearize(mdp, mine).amse(10.0),
        lambda: savar.simulate(mdp, mine, 10.0, steps=10),
        lambda: savar.validate(mdp, mine, 10.0, steps=10),
    ):
        with pytest.raises(savar.ArgumentError, match="Mine does not implement"):
            use()

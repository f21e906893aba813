import ast
import subprocess
import sys
from importlib.util import resolve_name
from pathlib import Path

import pytest

import sc_hyperdga

BASE_MODULES = {"_arguments", "_compile", "_docs", "_log", "_parallel", "geometry"}
ALLOWED_IMPORTS = {
    "geometry": BASE_MODULES,
    "delaunay": BASE_MODULES | {"delaunay"},
    "embedding": BASE_MODULES | {"embedding"},
    "sets": BASE_MODULES | {"sets"},
    "transport": BASE_MODULES | {"transport"},
    "losses": BASE_MODULES | {"delaunay", "losses"},
    "pairs": BASE_MODULES | {"pairs"},
    "metrics": BASE_MODULES | {"delaunay", "transport", "pairs", "metrics"},
    "inference": BASE_MODULES | {"delaunay", "pairs", "metrics", "inference"},
}
PACKAGE_DIRECTORY = Path(sc_hyperdga.__file__).parent


def iterate_imports(path):
    package = ".".join(path.parent.relative_to(PACKAGE_DIRECTORY.parent).parts)
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}" for alias in node.names)


@pytest.mark.parametrize("layer", ALLOWED_IMPORTS)
def test_each_layer_imports_only_lower_layers(layer):
    names = [name.split(".") for path in (PACKAGE_DIRECTORY / layer).rglob("*.py") for name in iterate_imports(path)]
    assert set() < {name[1] for name in names if name[0] == "sc_hyperdga"} <= ALLOWED_IMPORTS[layer]
    assert not {name[0] for name in names} & {"anndata", "scanpy", "pandas", "matplotlib"}


@pytest.mark.parametrize(("engine", "other"), [("planar", "high_dimensional"), ("high_dimensional", "planar")])
def test_the_exact_and_the_floating_point_engine_do_not_import_each_other(engine, other):
    names = [name for path in (PACKAGE_DIRECTORY / "delaunay" / engine).glob("*.py") for name in iterate_imports(path)]
    assert names
    assert not [name for name in names if name.startswith(f"sc_hyperdga.delaunay.{other}")]


def test_only_the_log_module_creates_a_logger():
    """Any other logger would lack the filter that applies scanpy's verbosity."""
    assert [
        path.name
        for path in PACKAGE_DIRECTORY.rglob("*.py")
        if "logging" in {name.split(".")[0] for name in iterate_imports(path)}
    ] == ["_log.py"]


def test_nothing_imports_the_losses_or_pytorch():
    paths = [path for path in PACKAGE_DIRECTORY.rglob("*.py") if "losses" not in path.parts]
    assert not [
        name for path in paths for name in iterate_imports(path) if name.startswith(("sc_hyperdga.losses", "torch"))
    ]
    subprocess.run([sys.executable, "-c", "import sc_hyperdga, sys; assert 'torch' not in sys.modules"], check=True)

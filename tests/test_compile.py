import os
import shutil
import subprocess
import sys
from pathlib import Path

import numba
import numpy as np
import pytest

from sc_hyperdga import _compile


def test_the_compile_log_ignores_functions_of_other_packages(caplog):
    def generated_function(x):
        return x + 1

    generated_function.__module__ = None
    with numba.core.event.install_listener("numba:compile", _compile._CompileLogListener()):
        assert numba.njit(generated_function)(1) == 2
    assert not caplog.text


def _increment(x):
    return x + 1


@pytest.mark.parametrize("pattern", ["*.nbc", "*.nbi"])
@pytest.mark.parametrize("retained_fraction", [0, 0.5])
def test_a_corrupt_cache_names_the_directory_to_delete(monkeypatch, tmp_path, pattern, retained_fraction):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    assert _compile.jit_kernel(_increment)(1) == 2
    (path,) = tmp_path.rglob(pattern)
    path.write_bytes(path.read_bytes()[: int(retained_fraction * path.stat().st_size)])
    with pytest.raises(RuntimeError, match="Delete the directory") as excinfo:
        _compile.jit_kernel(_increment)(1)
    assert str(path.parent) in str(excinfo.value)


def _allocate_array(n):
    return np.empty(n).size


def test_numba_honors_its_private_flag_for_reference_counting():
    """`jit_inline` relies on `_nrt=False`. If this fails, Numba has changed, and inner loops may count references."""
    counted = _compile.jit_internal(_allocate_array)
    uncounted = _compile.jit_inline(_allocate_array)
    assert numba.njit(lambda n: counted(n))(3) == 3
    with pytest.raises(numba.core.errors.NumbaError, match="NRT"):
        numba.njit(lambda n: uncounted(n))(3)


def test_an_internal_function_is_compiled_once_and_inherits_no_flags_from_its_caller():
    increment = _compile.jit_internal(_increment)
    caller = _compile.jit_fastmath(lambda n: increment(1) + increment(2) + increment(n))
    assert numba.njit(lambda n: caller(n))(3) == 9
    (compiled,) = increment.overloads.values()
    assert "alwaysinline" not in compiled.library.get_llvm_str()


def test_exact_arithmetic_is_not_reassociated_by_its_caller():
    add_and_subtract = _compile.jit_internal(lambda x: (x + 1.0) - x)
    caller = _compile.jit_fastmath(lambda x: add_and_subtract(x))
    assert numba.njit(lambda x: caller(x))(1e20) == 0


def test_an_internal_function_gets_machine_code_only_inside_its_kernel():
    """`jit_internal` relies on two private methods of Numba. If this fails, they changed, and compiling is slower."""
    increment = _compile.jit_internal(_increment)
    assert numba.njit(lambda n: increment(n))(3) == 4
    (compiled,) = increment.overloads.values()
    assert not compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name)


CALLER = """
from ._callee import get_value
from ._compile import jit_kernel

@jit_kernel
def call_callee():
    return get_value()
"""
CALLEE = """
from ._compile import jit_internal

@jit_internal
def get_value():
    return {}
"""


def test_cache_is_reused_until_a_callee_in_another_file_changes(tmp_path):
    package = tmp_path / "cached_package"
    package.mkdir()
    for name in "_compile.py", "_log.py":
        shutil.copy(Path(_compile.__file__).with_name(name), package)
    shutil.copytree(Path(_compile.__file__).with_name("_parallel"), package / "_parallel")
    (package / "_caller.py").write_text(CALLER)
    code = "from cached_package._caller import call_callee; print(call_callee(), len(call_callee.stats.cache_hits))"
    outputs = []
    for value in 1, 1, 2:
        (package / "_callee.py").write_text(CALLEE.format(value))
        outputs.append(subprocess.check_output([sys.executable, "-B", "-c", code], cwd=tmp_path, text=True).split())
    assert outputs == [["1", "0"], ["1", "1"], ["2", "0"]]


def test_boundary_points_give_the_same_result_without_jit():
    code = """
import numpy as np
import sc_hyperdga as hd
angles = np.arange(12.0)
points = (1 - 2**-51) * np.c_[np.cos(angles), np.sin(angles)]
print(hd.geometry.gap([[1 - 2**-53, 0]])[0], hd.metrics.hyperdga(points[:6], points[6:]))
"""
    interpreted, compiled = (
        subprocess.check_output([sys.executable, "-c", code], env=os.environ | {"NUMBA_DISABLE_JIT": flag}).split()
        for flag in "10"
    )
    assert float(interpreted[0]) == pytest.approx(2**-52, abs=0, rel=1e-9)
    assert interpreted == compiled

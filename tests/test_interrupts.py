import _thread
import importlib
import pkgutil
import signal
import subprocess
import sys
import threading

import numpy as np
import pytest
from numba.core.dispatcher import Dispatcher

import sc_hyperdga as hd
from sc_hyperdga._compile import Kernel
from sc_hyperdga._parallel import map_in_threads, track_progress
from sc_hyperdga.geometry.sites import hash_rows

TIMEOUT_SECONDS = 60

INTERRUPT_WHILE_BOXING = """
import signal, sys
import numpy as np
from sc_hyperdga.geometry.sites import hash_rows
from sc_hyperdga.transport._weighted_points import WeightedPoints, coarsen_points

def raise_sigint(frame, event, argument):
    if event == "call" and frame.f_code.co_name == "_numba_unpickle":
        signal.raise_signal(signal.SIGINT)

points = np.zeros((4, 2))
for function, argument in (hash_rows, points), (coarsen_points, WeightedPoints(points, np.ones(4), np.arange(4))):
    function(argument)
    try:
        sys.setprofile(raise_sigint)
        function(argument)
    except KeyboardInterrupt:
        print("interrupted")
    sys.setprofile(None)
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
"""


@pytest.fixture(autouse=True)
def _install_default_sigint_handler():
    """A process that a shell starts in the background ignores SIGINT."""
    previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, previous_handler)


def test_every_function_that_python_can_call_is_a_kernel():
    names = [module.name for module in pkgutil.walk_packages(hd.__path__, "sc_hyperdga.")]
    modules = [importlib.import_module(name) for name in names if ".losses" not in name]  # these need PyTorch
    compiled = {value for module in modules for value in vars(module).values() if isinstance(value, Dispatcher)}
    entry_points = {function for function in compiled if not function.targetoptions.get("no_cpython_wrapper")}
    assert hash_rows in entry_points
    assert [function for function in entry_points if not isinstance(function, Kernel)] == []
    assert all(function.targetoptions["nogil"] for function in entry_points)


def test_sigint_while_numba_boxes_a_result_raises_keyboard_interrupt():
    process = subprocess.run([sys.executable, "-c", INTERRUPT_WHILE_BOXING], capture_output=True, text=True)
    assert (process.returncode, process.stdout.split()) == (0, ["interrupted"] * 2), process.stderr


def test_sigint_does_not_wait_for_the_compiler():
    from numba.core import event

    class Interrupter(event.Listener):
        def on_start(self, event):
            signal.raise_signal(signal.SIGINT)

        def on_end(self, event):
            pass

    function = Kernel(lambda x: x + 1, targetoptions={"nopython": True})
    with event.install_listener("numba:compile", Interrupter()), pytest.raises(KeyboardInterrupt):
        function(1)
    assert not function.signatures
    assert function(1) == 2


def _loop_on_kernels(should_continue):
    while should_continue():
        hash_rows(np.zeros((4, 2)))


def _loop_with_progress(should_continue):
    for _ in track_progress(iter(should_continue, False), None, None):
        pass


def _loop_in_nested_threads(should_continue):
    map_in_threads(_loop_on_kernels, [should_continue] * 2, n_jobs=2)


@pytest.mark.parametrize("loop", [_loop_on_kernels, _loop_with_progress, _loop_in_nested_threads])
@pytest.mark.parametrize("exception_type", [KeyboardInterrupt, ZeroDivisionError])
def test_an_exception_propagates_immediately_and_cancels_running_workers(loop, exception_type):
    hash_rows(np.zeros((4, 2)))
    started, raised, test_finished = threading.Barrier(2), threading.Event(), threading.Event()
    threads, raised_before_exit = [], []

    def process_item(item):
        threads.append(threading.current_thread())
        started.wait(TIMEOUT_SECONDS)
        if item == 0 and exception_type is ZeroDivisionError:
            raise exception_type
        if item == 0:
            _thread.interrupt_main()
        raised_before_exit.append(raised.wait(TIMEOUT_SECONDS))
        loop(lambda: not test_finished.is_set())

    try:
        with pytest.raises(exception_type):
            map_in_threads(process_item, range(10), n_jobs=2)
        raised.set()
        for thread in threads:
            thread.join(TIMEOUT_SECONDS)
        assert [thread.is_alive() for thread in threads] == [False, False]
        assert set(raised_before_exit) == {True}
    finally:
        test_finished.set()
    assert map_in_threads(abs, [-1, -2, -3], n_jobs=2) == [1, 2, 3]

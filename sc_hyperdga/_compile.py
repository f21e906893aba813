"""The decorators that compile functions with Numba."""

import copy
import gc
import hashlib
import pickle
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba.core import event
from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import CPUDispatcher

from ._log import logger
from ._parallel import raise_if_cancelled

Index = Any
"""An integer of the width and signedness that make a kernel fastest."""

_OPTIONS = {"nopython": True, "error_model": "numpy", "no_cfunc_wrapper": True, "forceinline": False, "fastmath": False}
"""Unless `forceinline` and `fastmath` are set, a function inherits them from the caller that is compiled first."""


class _InternalLibrary(JITCodeLibrary):
    """The code of a function that only kernels call.

    Each kernel gets a copy of it, and optimises that. Numba would also optimise it and emit machine code here, and
    again in every internal function that calls it, which is over a third of the compile time.
    """

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True

    @property
    def codegen(self) -> Any:
        """The code generator, except that there is no machine code to give an environment to."""
        generator: Any = copy.copy(self._codegen)
        generator.set_env = lambda name, environment: None
        return generator


class _InternalCompiler(Compiler):
    def __init__(self, typing_context: Any, target_context: Any, library: Any, *args: Any) -> None:
        super().__init__(typing_context, target_context, _InternalLibrary(target_context.codegen(), "internal"), *args)


class _NonLiteralDispatcher(CPUDispatcher):
    """A function that is compiled once for all constants of a type. Numba would compile it again for each."""

    def get_call_template(self, args: Any, kws: Any) -> Any:
        return super().get_call_template([numba.types.unliteral(argument) for argument in args], kws)


def _make_internal_dispatcher[Value](function: Callable[..., Value], **options: Any) -> Callable[..., Value]:
    if numba.config.DISABLE_JIT:  # type: ignore[attr-defined]
        return function
    return _NonLiteralDispatcher(
        function, targetoptions=_OPTIONS | options | {"no_cpython_wrapper": True}, pipeline_class=_InternalCompiler
    )


_pending_interrupts: list[Callable[[], object]] = []
"""Deferred calls of the SIGINT handler."""


def _is_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()


def _handle_pending_interrupt() -> None:
    """Call the deferred SIGINT handler once, however many signals arrived."""
    if _pending_interrupts and _is_main_thread():
        handle = _pending_interrupts.pop()
        _pending_interrupts.clear()
        handle()


class _InterruptListener(event.Listener):
    """Lets Ctrl-C end a compilation between its passes. Inside one, LLVM's callbacks could swallow the exception."""

    def on_start(self, event: event.Event) -> None:
        _handle_pending_interrupt()

    def on_end(self, event: event.Event) -> None:
        pass


@contextmanager
def _disable_gc() -> Iterator[None]:
    """Disable garbage collection. The compiler's allocations would trigger repeated scans of all scanpy's objects."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


class Kernel(_NonLiteralDispatcher):
    """A compiled function that is safe to interrupt.

    Numba runs Python code to box the arrays and tuples that a function returns, and does not check it for errors. A
    `KeyboardInterrupt` raised there is a segfault or a `SystemError`, so Ctrl-C is deferred until the call returns.
    """

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        """Run the machine code, unless this worker has been cancelled."""
        raise_if_cancelled()
        handler = signal.getsignal(signal.SIGINT) if _is_main_thread() else None
        if not callable(handler):  # no Python handler can interrupt this thread
            return super().__call__(*arguments, **keywords)
        try:
            signal.signal(
                signal.SIGINT, lambda number, frame: _pending_interrupts.append(partial(handler, number, frame))
            )
            return super().__call__(*arguments, **keywords)
        finally:
            signal.signal(signal.SIGINT, handler)
            _handle_pending_interrupt()

    def compile(self, sig: Any) -> Any:
        """Load the code for a signature from the cache, or else compile it."""
        try:
            with global_compiler_lock, _disable_gc():
                return super().compile(sig)
        except (EOFError, pickle.UnpicklingError) as error:
            raise RuntimeError(
                f"The cache of compiled code is corrupt. Delete the directory {self.stats.cache_path} and try again."
            ) from error


@cache
def _hash_package_source() -> str:
    paths = sorted(Path(__file__).parent.rglob("*.py"))
    return hashlib.sha256(b"".join(map(Path.read_bytes, paths))).hexdigest()[:16]


class _PackageCache(FunctionCache):
    """A cache that is keyed by the source of the whole package.

    Numba validates a kernel by its own file alone, and so misses a change of a callee in another file. The hash is part
    of the file name, because Numba unpickles an index before it validates it, which fails once a class is renamed.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        file_name = f"{self._impl.filename_base}.{_hash_package_source()}"
        self._cache_file = IndexDataCacheFile(self.cache_path, file_name, self._impl.locator.get_source_stamp())


def jit_kernel[Value](function: Callable[..., Value]) -> Callable[..., Value]:
    """Compile a function that Python calls. It releases the GIL, and its code is cached on disk."""
    if numba.config.DISABLE_JIT:  # type: ignore[attr-defined]
        return np.errstate(all="ignore")(function)  # as in machine code, where hashes wrap around silently
    compiled: Any = Kernel(function, targetoptions=_OPTIONS | {"nogil": True})
    compiled._cache = _PackageCache(function)
    return compiled


def jit_internal[Value](function: Callable[..., Value]) -> Callable[..., Value]:
    """Compile a function that only kernels may call. Having no Python entry point halves its compile time."""
    return _make_internal_dispatcher(function, _nrt=True)


def jit_inline[Value](function: Callable[..., Value]) -> Callable[..., Value]:
    """Compile as :func:`jit_internal`, and inline. `function` cannot allocate, which saves reference counting."""
    return _make_internal_dispatcher(function, _nrt=False, forceinline=True)


def jit_fastmath[Value](function: Callable[..., Value]) -> Callable[..., Value]:
    """Compile as :func:`jit_inline`, and allow sums to be reassociated and vectorised. Not for exact predicates."""
    return _make_internal_dispatcher(function, _nrt=False, forceinline=True, fastmath={"reassoc", "contract", "nsz"})


class _CompileLogListener(event.Listener):
    """Logs once that a kernel of this package is being compiled."""

    has_logged = False

    def on_start(self, event: event.Event) -> None:
        module = event.data["dispatcher"].py_func.__module__ or ""  # other libraries' generated functions have none
        if not self.has_logged and module.startswith("sc_hyperdga."):
            self.has_logged = True
            logger.warning(
                "sc-hyperdga is compiling its kernels, which takes about 10 s. Later runs load them from a cache."
            )

    def on_end(self, event: event.Event) -> None:
        pass


event.register("numba:compile", _CompileLogListener())
event.register("numba:run_pass", _InterruptListener())

"""How the loops of fitting and learning are compiled."""

import inspect
import os
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba

from pclang.garbage import without_collection

Function = TypeVar("Function", bound=Callable[..., Any])


# Left unset, `fastmath` would be inherited from whichever caller is compiled first.
_OPTIONS = {"nogil": True, "error_model": "numpy", "fastmath": False, "no_cfunc_wrapper": True}


def kernel(function: Function, **options: Any) -> Function:
    """Compile on first use, keep the code between runs, and let other threads run meanwhile."""
    options = _OPTIONS | options
    try:
        _avoid_a_folder_named_tilde()
        _name_after_source(function)
        compiled = numba.njit(cache=True, **options)(function)
    except (OSError, RuntimeError):  # There is no source file, or no folder that Numba can write to.
        compiled = numba.njit(**options)(function)
    # Numba's compiler makes many objects, and looking for cycles among them takes a sixth of its time.
    compiled.compile = without_collection()(compiled.compile)
    return cast("Function", compiled)


def lean_kernel(function: Function) -> Function:
    """A kernel that makes no arrays, and so compiles in half the time.

    It does without Numba's runtime and its counting of references. The caller passes in all the memory.
    """
    return kernel(function, _nrt=False)


def kernel_part(function: Function) -> Function:
    """A part of a kernel, which is copied into its caller. On its own it would be optimised twice."""
    return cast("Function", numba.njit(inline="always", **_OPTIONS)(function))


def _name_after_source(function: Callable[..., Any]) -> None:
    """Keep each version's cache files apart.

    Numba unpickles an index before it sees that it is stale, and fails if a class in it has since moved.
    """
    function.__qualname__ += f"_{zlib.crc32(Path(inspect.getfile(function)).read_bytes()):08x}"


def _avoid_a_folder_named_tilde() -> None:
    """Numba takes `~` for a folder's name, in its setting and for a user with no home. That raises here."""
    if numba.config.CACHE_DIR:
        numba.config.CACHE_DIR = str(Path(numba.config.CACHE_DIR).expanduser())
    elif not os.access(Path(__file__).parent, os.W_OK) and not os.environ.get("XDG_CACHE_HOME"):
        Path.home()

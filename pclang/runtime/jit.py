"""Loading kernels into this process."""

import ctypes
import os
import sys
import threading
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cache
from itertools import count
from typing import Any

import llvmlite
import numpy as np
from llvmlite import binding, ir

from pclang.codegen.driver import TIER_LOOP, emit_tier_loop
from pclang.codegen.kernel.emitter import Emitter
from pclang.codegen.kernel.layout import Instruction, Signature
from pclang.codegen.kernel.semirings import Semiring
from pclang.codegen.kernel.tiles import Tile
from pclang.codegen.llvm.target import Target
from pclang.runtime.cache import cached

Kernel = Callable[[Any], int]
"""Takes the address of a block of `PARAMETERS`, and releases the GIL while it runs."""

_KERNEL_TYPE = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_void_p)

BUILDING = threading.Lock()
"""Held while anything is planned or compiled, so that it is done once, and no fork catches it half done."""
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=BUILDING.acquire, after_in_parent=BUILDING.release, after_in_child=BUILDING.release
    )

# LLVM's older linker maps code and constants separately, and aborts the process if they land over 2 GiB
# apart. JITLink maps each object in one piece, but does not work on Windows.
_USES_JITLINK = sys.platform != "win32"

_libraries: list[object] = []  # An address does not keep its code alive.
_library_numbers = count()


@cache
def _linker() -> Any:
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    return binding.create_lljit_compiler(use_jit_link=_USES_JITLINK)


@cache
def _object_code(module: str, target: Target) -> bytes:
    if not _USES_JITLINK:
        # The large model holds whole addresses. Windows' own object format has 32-bit ones even then.
        target = replace(target, triple=f"{target.triple}-elf", code_model="large")
    return cached(f"{llvmlite.__version__} {target} {module}", lambda: target.compile(module))


def link(module: Any, symbol: str, target: Target, imports: Iterable[tuple[str, int]] = ()) -> int:
    """The address of one of the module's functions, which stays valid until the process ends."""
    return _link_object(_object_code(str(module), target), symbol, imports)


def _link_object(code: bytes, symbol: str, imports: Iterable[tuple[str, int]] = ()) -> int:
    builder = binding.JITLibraryBuilder().add_object_img(code)
    for name, address in imports:
        builder.import_symbol(name, address)
    library = (
        builder.add_current_process()
        .export_symbol(symbol)
        .link(_linker(), f"library{next(_library_numbers)}")
    )
    _libraries.append(library)
    return int(library[symbol])


@cache
def _instruction(
    instruction: Instruction, tile: Tile, semiring: Semiring, dtype: np.dtype[Any], target: Target
) -> int:
    """Each is compiled on its own, so that circuits and queries share the ones that they have in common."""
    return link(_instruction_module(instruction, tile, semiring, dtype, target), "instruction", target)


def _instruction_module(
    instruction: Instruction, tile: Tile, semiring: Semiring, dtype: np.dtype[Any], target: Target
) -> str:
    module = ir.Module()
    module.triple = target.triple
    Emitter(module, tile, semiring, dtype).instruction("instruction", instruction)
    return str(module)


@cache
def _dispatcher(names: tuple[str, ...], tile: Tile, semiring: Semiring, is_brief: bool = False) -> str:
    module = ir.Module()
    Emitter(module, tile, semiring, np.dtype(np.float64)).dispatcher("kernel", names, is_brief)
    return str(module)


@cache
def kernel(signature: Signature, dtype: np.dtype[Any], target: Target) -> Kernel:
    tile, semiring = signature.tile, signature.semiring
    imports = {
        f"instruction{place}": _instruction(instruction, tile, semiring, dtype, target)
        for place, instruction in enumerate(signature.instructions)
    }
    dispatcher = _dispatcher(tuple(imports), tile, semiring, signature.is_brief)
    return _KERNEL_TYPE(link(dispatcher, "kernel", target, imports.items()))


def kernel_objects(signature: Signature, dtype: np.dtype[Any], target: Target) -> list[bytes]:
    """All of a kernel's object code, for `link_kernel`: each instruction's, and then the dispatcher's."""
    tile, semiring = signature.tile, signature.semiring
    modules = [_instruction_module(each, tile, semiring, dtype, target) for each in signature.instructions]
    modules.append(_dispatcher(tuple(f"instruction{place}" for place in range(len(modules))), tile, semiring))
    return [_object_code(module, target) for module in modules]


def link_kernel(objects: Sequence[bytes]) -> Kernel:
    imports = [
        (f"instruction{at}", _link_object(code, "instruction")) for at, code in enumerate(objects[:-1])
    ]
    return _KERNEL_TYPE(_link_object(objects[-1], "kernel", imports))


@cache
def tier_loop(target: Target) -> Kernel:
    module = ir.Module()
    emit_tier_loop(module)
    return _KERNEL_TYPE(link(module, TIER_LOOP, target))


def address_of(kernel: Any) -> int:
    return ctypes.cast(kernel, ctypes.c_void_p).value or 0

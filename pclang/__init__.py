"""A language and compiler for probabilistic circuits."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from pclang import forks as forks  # It must be watching before the process forks.

if TYPE_CHECKING:
    from pclang.api.builder import CircuitBuilder as CircuitBuilder
    from pclang.api.circuit import Circuit as Circuit
    from pclang.api.fitting import fit as fit
    from pclang.api.fitting import standard_errors as standard_errors
    from pclang.api.learning import learn as learn
    from pclang.api.loading import from_estimator as from_estimator
    from pclang.api.loading import load as load
    from pclang.api.loading import loads as loads
    from pclang.api.model import Model as Model
    from pclang.api.model import compile as compile
    from pclang.api.pairs import diff as diff
    from pclang.api.pairs import kl as kl
    from pclang.api.pairs import multiply as multiply
    from pclang.api.reporting import report as report
    from pclang.errors import CircuitError as CircuitError
    from pclang.errors import DataError as DataError
    from pclang.errors import DeviceError as DeviceError
    from pclang.errors import NotTractable as NotTractable
    from pclang.errors import PclangError as PclangError
    from pclang.export import build as build
    from pclang.frontend.printing.printer import dumps as dumps

# Imported on first use, so that linting a file does not wait for LLVM.
_HOMES = {
    "Circuit": "api.circuit",
    "CircuitBuilder": "api.builder",
    "CircuitError": "errors",
    "DataError": "errors",
    "DeviceError": "errors",
    "Model": "api.model",
    "NotTractable": "errors",
    "PclangError": "errors",
    "build": "export",
    "compile": "api.model",
    "diff": "api.pairs",
    "dumps": "frontend.printing.printer",
    "fit": "api.fitting",
    "from_estimator": "api.loading",
    "kl": "api.pairs",
    "learn": "api.learning",
    "load": "api.loading",
    "loads": "api.loading",
    "multiply": "api.pairs",
    "report": "api.reporting",
    "standard_errors": "api.fitting",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'pclang' has no attribute {name!r}")
    globals()[name] = value = getattr(import_module(f"pclang.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return sorted(_HOMES)

"""Sending a model, or a fit's steps, to the workers so that each process builds it once."""

import hashlib
import pickle
import threading
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Protocol
from weakref import WeakKeyDictionary

import dask

from pclang.circuit import Graph

_KEPT = 8
_lock = threading.Lock()
_opened: OrderedDict[str, Any] = OrderedDict()
_packed: WeakKeyDictionary[Any, Any] = WeakKeyDictionary()


class ShippedModel(Protocol):
    """A `pclang.Model`, whose methods the workers call by name."""

    @property
    def circuit(self) -> Graph: ...

    @property
    def sample(self) -> Callable[..., Any]: ...


@dataclass(frozen=True)
class Parcel:
    """It holds no machine code: the process that opens it compiles for its own CPU."""

    digest: str
    content: bytes = field(repr=False)

    def open(self) -> Any:
        with _lock:
            if self.digest not in _opened:
                _opened[self.digest] = pickle.loads(self.content)
                if len(_opened) > _KEPT:
                    _opened.popitem(last=False)
            _opened.move_to_end(self.digest)
            return _opened[self.digest]


@dataclass(frozen=True)
class _OnWorker:
    """Unpickles as `original`, by default on one thread: Dask already runs a task for each core."""

    original: Any

    def __reduce__(self) -> tuple[Any, ...]:
        kind, (subject, threads, *rest) = self.original.__reduce__()
        return kind, (subject, threads or 1, *rest)


def shipped(original: Any) -> Any:
    """A `Model` or `StepMaker` as one node of a task graph, whose value is a `Parcel`."""
    if original not in _packed:
        content = pickle.dumps(_OnWorker(original))
        digest = hashlib.sha256(content).hexdigest()
        _packed[original] = dask.delayed(Parcel, pure=True)(digest, content, dask_key_name=f"pclang-{digest}")
    return _packed[original]

"""Data classes that are quick to define, for the families of dozens that every start imports."""

from dataclasses import dataclass, fields
from typing import Any, TypeVar, dataclass_transform

_Class = TypeVar("_Class", bound=type)


@dataclass_transform(eq_default=False)
def record(kind: _Class) -> _Class:
    """For a subclass of `Record`. Generating its own `==` and `repr` would take three times as long."""
    kind.__doc__ = kind.__doc__ or kind.__name__  # Or else `dataclass` inspects the class to write one.
    return dataclass(slots=True, eq=False, repr=False)(kind)  # type: ignore[return-value]


@record
class Record:
    def __eq__(self, other: object) -> bool:
        return self._parts() == other._parts() if isinstance(other, type(self)) else NotImplemented

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(map(repr, self._parts()))})"

    def _parts(self) -> list[Any]:
        return [getattr(self, each.name) for each in fields(self)]

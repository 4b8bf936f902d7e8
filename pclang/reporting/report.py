"""The findings together, each worked out when it is first asked for."""

import html
import json
from dataclasses import asdict
from functools import cached_property
from importlib.resources import files
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from pclang import tables
from pclang.circuit.arrays import Floats
from pclang.drawing.labels import visible
from pclang.errors import DataError, PclangError
from pclang.files import StrPath, write_text
from pclang.reporting import unusual
from pclang.reporting.clusters import main_clusters
from pclang.reporting.dependences import Dependence, strongest_dependences
from pclang.reporting.drift import ColumnDrift, find_drift
from pclang.runtime.alarms import ReferenceRows
from pclang.runtime.engine import Engine

_PLOTTED_COLUMNS = 48
_PLOTTED_PAIRS = 4


class Report:
    """A model against some rows. A notebook shows it as its page."""

    def __init__(
        self,
        engine: Engine,
        rows: tables.Rows,
        reference: tables.Rows | None,
        *,
        source: str,
        alpha: float,
        min_shift: float,
        seed: int,
    ) -> None:
        if not 0 < alpha < 1 or not 0 <= min_shift <= 1:
            raise PclangError(
                f"alpha must be between 0 and 1, and min_shift from 0 to 1, not {alpha} and {min_shift}"
            )
        for name, each in ("table", rows), ("reference", reference):
            if each is not None and not len(each.cells):
                raise DataError(f"the {name} has no rows")
        self._engine, self._rows, self._reference, self._variables = engine, rows, reference, rows.variables
        self._source, self._alpha, self._min_shift, self._seed = source, alpha, min_shift, seed
        self._cells = np.where(
            tables.outside(rows.cells, rows.variables), np.inf, rows.cells.astype(np.float64)
        )

    @cached_property
    def drift(self) -> list[ColumnDrift]:
        """A finding for each column."""
        if self._reference is None:
            gaps = np.isnan(self._cells)[
                np.random.default_rng(self._seed).integers(len(self._cells), size=len(self._drawn))
            ]
            baseline = np.where(gaps, np.nan, self._drawn)
        else:
            baseline = self._reference.cells.astype(np.float64)
        is_drawn = self._reference is None
        return find_drift(
            self._engine,
            self._cells,
            baseline,
            is_drawn=is_drawn,
            alpha=self._alpha,
            min_shift=self._min_shift,
        )

    @property
    def drifted(self) -> list[str]:
        """The names of the columns that have drifted, the most shifted first."""
        return [each.column for each in self._drifted]

    @property
    def _drifted(self) -> list[ColumnDrift]:
        return sorted((each for each in self.drift if each.drifted), key=lambda each: -each.shift)

    def to_json(self) -> str:
        """The drift findings."""
        found = {
            "rows": len(self._cells),
            "baseline": "model" if self._reference is None else "reference",
            "alpha": self._alpha,
            "min_shift": self._min_shift,
            "drifted": self.drifted,
            "columns": list(map(asdict, self.drift)),
        }
        return json.dumps(found, indent=2) + "\n"

    def plot(self, column: str) -> Any:
        """A Matplotlib figure of this column's distribution under the model, over the data's."""
        at, *others = tables.positions([column], self._variables, "the plot")
        if others:
            raise DataError(f"{column!r} is an array; name one of its elements")
        return _plots().distribution(self._variables[at], self._cells[:, at], self._drawn[:, at])

    def to_html(self) -> str:
        """One page that needs no other file, no script and no network."""
        plots, variables, pairs = _plots(), self._variables, self._dependences
        import jinja2

        shown = sorted(self.drift, key=lambda each: not each.drifted)[:_PLOTTED_COLUMNS]
        environment = jinja2.Environment(
            autoescape=True,
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
            finalize=lambda value: visible(value) if type(value) is str else value,
        )
        environment.filters |= {"svg": plots.svg, "p": _spell_p}
        template = environment.from_string(
            files(__package__).joinpath("page.html").read_text(encoding="utf-8")
        )
        return template.render(
            name=self._engine.circuit.name,
            source=self._source,
            rows=len(self._cells),
            columns=len(variables),
            missing=float(np.isnan(self._cells).mean()),
            has_reference=self._reference is not None,
            alpha=self._alpha,
            min_shift=self._min_shift,
            drift=self._drifted,
            distributions=[(each, self.plot(each.column)) for each in shown],
            dependences=plots.dependence_bars(pairs, variables) if pairs else None,
            scatters=[
                plots.scatter(pair, variables, self._cells, self._drawn) for pair in pairs[:_PLOTTED_PAIRS]
            ],
            clusters=main_clusters(self._engine.circuit),
            unusual=unusual.most_unusual(self._engine, self._rows, self._seed),
            least_p=1 / unusual.DRAWS,
        )

    def save(self, path: StrPath) -> None:
        """Write the page, or for a name that ends in `.json` the drift findings."""
        write_text(path, self.to_json() if Path(path).suffix.lower() == ".json" else self.to_html())

    def __repr__(self) -> str:
        return f"<Report of {self._engine.circuit.name} on {len(self._cells):,} rows>"

    def _repr_html_(self) -> str:
        """In a frame, so that the page's style and the notebook's leave each other alone."""
        page = html.escape(self.to_html())
        return f'<iframe sandbox srcdoc="{page}" style="width: 100%; height: 720px; border: 0"></iframe>'

    @cached_property
    def _drawn(self) -> Floats:
        """Enough of the model's rows that their own noise adds little to the data's."""
        height = min(
            max(20_000, 4 * len(self._cells)), 200_000, max(2000, 20_000_000 // len(self._variables))
        )
        # The last part of the seed's stream, in case the data is a sample with the same seed.
        return ReferenceRows.drawn(self._engine, height, self._seed).rows(2**62, 2**62 + height)

    @cached_property
    def _dependences(self) -> list[Dependence]:
        return strongest_dependences(self._cells, self._drawn, self._variables)


def _plots() -> Any:
    if find_spec("matplotlib") is None or find_spec("jinja2") is None:
        raise PclangError(
            "a report's page needs Matplotlib and Jinja. Install pclang with its `report` extra, or run "
            "`pip install matplotlib jinja2`. The JSON needs neither."
        )
    from pclang.reporting import plots

    return plots


def _spell_p(p_value: float, least: float) -> str:
    return "0" if p_value == 0 and least > 1e-6 else f"< {least:g}" if p_value < least else f"{p_value:.2g}"

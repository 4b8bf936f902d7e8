"""The report's figures. The data is grey and the model blue in all of them."""

import io
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib
import numpy as np
from matplotlib import dates, ticker
from matplotlib.figure import Figure

from pclang.circuit import Domain, Variable, clocks
from pclang.circuit.arrays import Floats
from pclang.drawing.contrasts import is_ordered, spell_cell
from pclang.drawing.labels import visible
from pclang.reporting.dependences import Dependence
from pclang.reporting.drift import value_shares

_DATA, _MODEL = "#b6bec7", "#0b62c4"
_STYLE: dict[Any, Any] = {
    "svg.fonttype": "none",  # The browser draws the text, so it has every script, and can be searched.
    "svg.hashsalt": "pclang",
    "text.parse_math": False,
    "text.usetex": False,
    "font.family": "sans-serif",
    "font.size": 8.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#57606a",
    "legend.frameon": False,
}
_BINS = 30
_STATES = 8
_POINTS = 600


@contextmanager
def _styled() -> Iterator[None]:
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        yield


def svg(figure: Figure) -> str:
    text = io.StringIO()
    with _styled():
        figure.savefig(text, format="svg", metadata=dict.fromkeys(["Date", "Creator", "Format", "Type"]))
    return text.getvalue()[text.getvalue().index("<svg") :]


def distribution(variable: Variable, own: Floats, drawn: Floats) -> Figure:
    """A column's shares in the data, as bars, with the model's over them."""
    own, drawn = own[~np.isnan(own)], drawn[np.isfinite(drawn)]
    with _styled():
        figure = Figure((3.6, 2.3), layout="constrained")
        axes = figure.subplots()
        axes.set_title(_short(variable.name, 36), loc="left", fontweight="bold")
        has_range = is_ordered(variable.domain) and len(np.unique(drawn)) > 2
        (_histogram if has_range else _state_bars)(axes, variable.domain, own, drawn)
    return figure


def _histogram(axes: Any, domain: Domain, own: Floats, drawn: Floats) -> None:
    ends = np.array(
        [
            np.quantile(each, [0.005, 0.995], method="nearest")
            for each in (own[np.isfinite(own)], drawn)
            if len(each)
        ]
    )
    low, high, median = ends.min(), ends.max(), np.median(drawn)
    step = domain.step or (0 if domain.kind == "real" else 1)
    if not domain.clock and low > 10 * step and high - median > 20 * (median - low) > 0:
        edges = np.geomspace(low, high, _BINS + 1)
        axes.set_xscale("log")
        axes.xaxis.set_minor_formatter(ticker.NullFormatter())
    elif step:  # Each bin holds as many of the values that can be written.
        width = step * max(1, np.ceil((high - low) / step / _BINS))
        edges = low - step / 2 + width * np.arange((high - low + step / 2) // width + 2)
    else:
        edges = np.linspace(low, high if high > low else low + 1, _BINS + 1)
    shares = [np.histogram(each[np.isfinite(each)], edges)[0] / max(len(each), 1) for each in (own, drawn)]
    axes.stairs(shares[0], _positions(edges, domain), fill=True, color=_DATA)
    axes.stairs(shares[1], _positions(edges, domain), color=_MODEL, linewidth=1.4)
    axes.yaxis.set_major_formatter(_percent)
    _label_axis(axes.xaxis, domain)


def _state_bars(axes: Any, domain: Domain, own: Floats, drawn: Floats) -> None:
    values, shares = value_shares(own, drawn)
    order = np.argsort(-shares.max(axis=0), kind="stable")
    names = [
        _short(spell_cell(cell, domain), 20) if np.isfinite(cell) else "(not in the model)"
        for cell in values[order[:_STATES]]
    ]
    shares = shares[:, order[:_STATES]]
    places = np.arange(len(names))
    axes.barh(places, shares[0], color=_DATA, height=0.7)
    axes.vlines(shares[1], places - 0.42, places + 0.42, color=_MODEL, linewidth=2)
    axes.set_yticks(places, names)
    axes.invert_yaxis()
    axes.xaxis.set_major_formatter(_percent)
    if len(values) > _STATES:
        axes.set_xlabel(f"the commonest {_STATES} of {len(values):,} values")


def dependence_bars(pairs: Sequence[Dependence], variables: Sequence[Variable]) -> Figure:
    with _styled():
        figure = Figure((7.4, 0.7 + 0.3 * len(pairs)), layout="constrained")
        axes, places = figure.subplots(), np.arange(len(pairs))
        axes.barh(places, [pair.in_data for pair in pairs], color=_DATA, height=0.7)
        in_model = [pair.in_model for pair in pairs]
        axes.vlines(in_model, places - 0.42, places + 0.42, color=_MODEL, linewidth=2)
        axes.set_yticks(
            places, [" and ".join(_short(variables[at].name, 24) for at in pair[:2]) for pair in pairs]
        )
        axes.invert_yaxis()
        axes.set_xlim(0, 1.01)
        axes.xaxis.set_major_formatter(_percent)
        axes.set_xlabel("share of one column's entropy that the other explains")
    return figure


def scatter(pair: Dependence, variables: Sequence[Variable], cells: Floats, drawn: Floats) -> Figure:
    """Rows of the data, beside as many of the model's."""
    columns, noise = [pair.first, pair.second], np.random.default_rng(0)
    own = cells[np.isfinite(cells[:, columns]).all(axis=1)][:, columns]
    own = own[noise.permutation(len(own))[:_POINTS]]
    both = np.concatenate([own, drawn[: len(own) or _POINTS, columns]])
    with _styled():
        figure = Figure((5.5, 2.5), layout="constrained")
        panels = figure.subplots(1, 2, sharex=True, sharey=True)
        for at, axis in enumerate((panels[0].xaxis, panels[0].yaxis)):
            domain = variables[columns[at]].domain
            if not is_ordered(domain):
                values, numbers, counts = np.unique(both[:, at], return_inverse=True, return_counts=True)
                order = np.argsort(-counts, kind="stable")
                both[:, at] = np.argsort(order)[numbers]
                names = [_short(spell_cell(cell, domain), 12) for cell in values[order[:_STATES]]]
                axis.set_ticks(range(len(names)), names)
                limits = -0.6, len(names) - 0.4
            else:
                both[:, at] = _positions(both[:, at], domain)
                low, high = np.quantile(both[:, at], [0.005, 0.995])
                margin = 0.08 * (high - low) or 1
                limits = low - margin, high + margin
                _label_axis(axis, domain)
            both[:, at] += noise.uniform(-0.3, 0.3, len(both)) * (domain.kind != "real")
            (panels[0].set_ylim if at else panels[0].set_xlim)(limits)
        for axes, points, title, colour in zip(
            panels, np.split(both, [len(own)]), ("data", "model"), ("#57606a", _MODEL), strict=True
        ):
            axes.plot(*points.T, ".", color=colour, markersize=3, alpha=0.45, markeredgewidth=0)
            axes.set_title(title, loc="left", color=colour)
            axes.set_xlabel(_short(variables[pair.first].name, 30))
            if not is_ordered(variables[pair.first].domain):
                axes.tick_params("x", labelrotation=30)
        panels[0].set_ylabel(_short(variables[pair.second].name, 30))
    return figure


def _positions(cells: Floats, domain: Domain) -> Floats:
    """Matplotlib counts dates in days, from its own epoch."""
    if domain.clock not in ("date", "datetime"):
        return cells
    days = cells if domain.clock == "date" else cells / clocks.DAY
    return np.asarray(days + dates.date2num(np.datetime64("1970-01-01")))


def _label_axis(axis: Any, domain: Domain) -> None:
    if domain.clock in ("date", "datetime"):
        axis.set_major_locator(locator := dates.AutoDateLocator(minticks=3, maxticks=6))
        axis.set_major_formatter(dates.ConciseDateFormatter(locator))
    elif domain.clock:
        axis.set_major_locator(ticker.MaxNLocator(4, steps=[1, 1.2, 1.8, 3, 3.6, 6, 7.2, 10]))
        axis.set_major_formatter(lambda seconds, _: clocks.spell_duration(seconds).removesuffix(":00"))
    else:
        if axis.get_scale() == "linear":
            axis.set_major_locator(ticker.MaxNLocator(5, integer=domain.kind != "real"))
        axis.set_major_formatter(lambda number, _: f"{number:.10g}")


def _percent(share: float, _position: float) -> str:
    return f"{100 * share:g}%"


def _short(text: str, length: int) -> str:
    return visible(text if len(text) <= length else f"{text[: length - 1]}…")

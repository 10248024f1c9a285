"""Figures, drawn from the tables alone."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from deltaml.tables.routes import route_name
from deltaml.units import ENERGY

_COLOURS = ("#5b6770", "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")
_MARKERS = "os^d"
_LINES = ("--", "-", ":", "-.")
_RC_PARAMS = {
    "text.parse_math": False,  # level names are the user's text
    "axes.spines.top": False,
    "axes.spines.right": False,
    "font.size": 9,
    "legend.frameon": False,
    "figure.constrained_layout.use": True,
}
_MOST_POINTS = 5000
_LONGEST_NAME = 80


class _Style(NamedTuple):
    """A route's look: the colour is its baseline's, and the rest its model's."""

    colour: str
    marker: str
    line: str


class _Plot(NamedTuple):
    """One figure. `draw` adds a route's rows of the `table` to a target's panel, and gives the legend's handle."""

    name: str
    draw: Callable[[Axes, pd.DataFrame, _Style, str], object]
    table: pd.DataFrame
    note: str = ""
    marker_scale: float = 1


def draw_all(curves: pd.DataFrame, predictions: pd.DataFrame, unit: str, geometry: str, folder: Path) -> None:
    """Write learning curves, parity plots and error distributions as PDF and PNG, a panel for each target."""
    folder.mkdir(parents=True, exist_ok=True)
    if curves.empty:
        return
    largest = curves["size"].max()
    at_largest = predictions[(predictions["size"] == largest) & predictions["predicted"].notna()]
    plots = [
        _Plot("parity", _parity, at_largest, f", N = {largest}", marker_scale=3),
        _Plot("errors", _errors, at_largest, f", N = {largest}"),
    ]
    if largest:
        plots.append(_Plot("learning_curves", _learning_curve, curves[(curves["size"] > 0) & curves["mae"].notna()]))
    if largest and curves["force_mae"].notna().any():
        plots.append(_Plot("force_curves", _force_curve, curves[(curves["size"] > 0) & curves["force_mae"].notna()]))
    styles = {
        (baseline, model): _Style(_COLOURS[i % len(_COLOURS)], _MARKERS[j % len(_MARKERS)], _LINES[j % len(_LINES)])
        for i, baseline in enumerate(curves["baseline"].unique())
        for j, model in enumerate(curves["model"].unique())
    }
    where = "geometries as given" if geometry == "as_given" else f"{geometry} geometries"
    with mpl.rc_context(_RC_PARAMS):  # type: ignore[arg-type]
        for plot in plots:
            figure = _figure(plot, list(curves["target"].unique()), styles, unit, where)
            figure.savefig(folder / f"{plot.name}.png")
            figure.set_layout_engine("none")
            figure.savefig(folder / f"{plot.name}.pdf", metadata={"CreationDate": None})


def _figure(plot: _Plot, targets: list[str], styles: dict[tuple[str, str], _Style], unit: str, where: str) -> Figure:
    names = {route: _short(route_name(*route)) for route in styles}
    width = 4.8 + 0.075 * max(map(len, names.values()))  # inches, with room for the legend
    height = max(3.7, 0.7 + 0.2 * len(styles))
    figure = Figure(figsize=(width, height * len(targets)), dpi=150)
    for axes, target in zip(figure.subplots(len(targets), squeeze=False).flat, targets, strict=True):
        handles = []
        labels = []
        for route, rows in plot.table[plot.table["target"] == target].groupby(["baseline", "model"], sort=False):
            handles.append(plot.draw(axes, rows, styles[route], unit))
            labels.append(names[route])
        axes.legend(handles, labels, loc="upper left", bbox_to_anchor=(1, 1), markerscale=plot.marker_scale)
        axes.set_title(f"{_short(target)}, {where}{plot.note}", loc="left")
    return figure


def _short(name: str) -> str:
    return name if len(name) <= _LONGEST_NAME else f"{name[: _LONGEST_NAME - 1]}…"


def _learning_curve(axes: Axes, rows: pd.DataFrame, style: _Style, unit: str) -> object:
    if not axes.lines:
        axes.axhline(1 / ENERGY[unit], color="black", linewidth=0.8)
        axes.text(0.01, 1.04 / ENERGY[unit], "1 kcal/mol", transform=axes.get_yaxis_transform())
        _set_curve_axes(axes, rows["size"], "Training molecules", f"MAE ({unit})")
    return axes.errorbar(
        rows["size"],
        rows["mae"],
        rows["mae_std"].fillna(0),
        marker=style.marker,
        linestyle=style.line,
        color=style.colour,
        markersize=4,
        capsize=2,
    )


def _force_curve(axes: Axes, rows: pd.DataFrame, style: _Style, unit: str) -> object:
    if not axes.lines:
        _set_curve_axes(axes, rows["size"], "Training frames", f"Force MAE ({unit}/Å)")
    (line,) = axes.plot(
        rows["size"], rows["force_mae"], marker=style.marker, linestyle=style.line, color=style.colour, markersize=4
    )
    return line


def _set_curve_axes(axes: Axes, sizes: pd.Series, xlabel: str, ylabel: str) -> None:
    axes.set(xscale="log", yscale="log", xlabel=xlabel, ylabel=ylabel)
    axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axes.set_xticks(sizes)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,g}"))
        axis.set_minor_formatter(NullFormatter())


def _parity(axes: Axes, rows: pd.DataFrame, style: _Style, unit: str) -> object:
    shown = rows.iloc[:: 1 + len(rows) // _MOST_POINTS]
    if not axes.lines:
        first = shown["reference"].iloc[0]
        axes.axline((first, first), slope=1, color="black", linewidth=0.8)
        axes.set(xlabel=f"Reference ({unit})", ylabel=f"Predicted ({unit})")
    (dots,) = axes.plot(
        shown["reference"], shown["predicted"], style.marker, color=style.colour, ms=2, markeredgewidth=0, alpha=0.7
    )
    return dots


def _errors(axes: Axes, rows: pd.DataFrame, style: _Style, unit: str) -> object:
    axes.set(xscale="log", xlabel=f"Absolute error ({unit})", ylabel="Share of molecules below it", ylim=(0, 1))
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    axes.xaxis.set_minor_formatter(NullFormatter())
    shares = np.linspace(0.02, 1, 99)
    errors = np.quantile(np.abs(rows["predicted"] - rows["reference"]), shares).clip(1e-9)
    (line,) = axes.plot(errors, shares, linestyle=style.line, color=style.colour)
    return line

"""Figures, drawn from the tables alone."""

from collections import defaultdict
from pathlib import Path

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from deltaml.tables.routes import route_name
from deltaml.units import ENERGY

Rows = list[dict[str, str]]

_COLOURS = ("#5b6770", "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")
_LINES = ("o--", "s-", "^:", "d-.")
_STYLE = {
    "text.parse_math": False,  # level names are the user's text
    "axes.spines.top": False,
    "axes.spines.right": False,
    "font.size": 9,
    "legend.frameon": False,
    "figure.constrained_layout.use": True,
}
_MOST_POINTS = 5000
_LONGEST_NAME = 80


def draw_all(curves: Rows, predictions: Rows, unit: str, geometry: str, folder: Path) -> None:
    """Write learning curves, parity plots and error distributions as PDF and PNG, a panel for each target."""
    folder.mkdir(parents=True, exist_ok=True)
    targets = list(dict.fromkeys(row["target"] for row in curves))
    if not targets:
        return
    size = max(int(row["size"]) for row in curves)
    largest = [row for row in predictions if int(row["size"]) == size and row["predicted"]]
    styles = {
        (baseline, model): (_COLOURS[i % len(_COLOURS)], _LINES[j % len(_LINES)])
        for i, baseline in enumerate(dict.fromkeys(row["baseline"] for row in curves))
        for j, model in enumerate(dict.fromkeys(row["model"] for row in curves))
    }
    where = "geometries as given" if geometry == "as_given" else f"{geometry} geometries"
    plots = [("parity", _parity, largest, f", N = {size}"), ("errors", _errors, largest, f", N = {size}")]
    if size:
        plots.append(
            ("learning_curves", _learning_curves, [row for row in curves if row["size"] != "0" and row["mae"]], "")
        )
    width = 4.8 + 0.075 * max(len(_short(route_name(*key))) for key in styles)  # inches, with room for the legend
    height = max(3.7, 0.7 + 0.2 * len(styles))
    with mpl.rc_context(_STYLE):  # type: ignore[arg-type]
        for name, draw, rows, note in plots:
            figure = Figure(figsize=(width, height * len(targets)), dpi=150)
            for axes, target in zip(figure.subplots(len(targets), squeeze=False).flat, targets, strict=True):
                series = defaultdict(list)
                for row in rows:
                    if row["target"] == target:
                        series[row["baseline"], row["model"]].append(row)
                handles = [draw(axes, members, *styles[key], unit) for key, members in series.items()]
                labels = [_short(route_name(*key)) for key in series]
                scale = 3 if draw is _parity else 1
                axes.legend(handles, labels, loc="upper left", bbox_to_anchor=(1, 1), markerscale=scale)
                axes.set_title(f"{_short(target)}, {where}{note}", loc="left")
            figure.savefig(folder / f"{name}.png")
            figure.set_layout_engine("none")
            figure.savefig(folder / f"{name}.pdf", metadata={"CreationDate": None})


def _short(name: str) -> str:
    return name if len(name) <= _LONGEST_NAME else f"{name[: _LONGEST_NAME - 1]}…"


def _numbers(rows: Rows, *names: str) -> np.ndarray:
    return np.array([[float(row[name] or 0) for row in rows] for name in names])


def _learning_curves(axes: Axes, rows: Rows, colour: str, line: str, unit: str) -> object:
    sizes, errors, spreads = _numbers(rows, "size", "mae", "mae_std")
    if not axes.lines:
        axes.axhline(1 / ENERGY[unit], color="black", linewidth=0.8)
        axes.text(0.01, 1.04 / ENERGY[unit], "1 kcal/mol", transform=axes.get_yaxis_transform())
        axes.set(xscale="log", yscale="log", xlabel="Training molecules", ylabel=f"MAE ({unit})")
        axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        axes.set_xticks(sizes)
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,g}"))
            axis.set_minor_formatter(NullFormatter())
    return axes.errorbar(sizes, errors, spreads, fmt=line, color=colour, markersize=4, capsize=2)


def _parity(axes: Axes, rows: Rows, colour: str, line: str, unit: str) -> object:
    reference, predicted = _numbers(rows[:: 1 + len(rows) // _MOST_POINTS], "reference", "predicted")
    if not axes.lines:
        axes.axline((reference[0], reference[0]), slope=1, color="black", linewidth=0.8)
        axes.set(xlabel=f"Reference ({unit})", ylabel=f"Predicted ({unit})")
    return axes.plot(reference, predicted, line[0], color=colour, markersize=2, markeredgewidth=0, alpha=0.7)[0]


def _errors(axes: Axes, rows: Rows, colour: str, line: str, unit: str) -> object:
    reference, predicted = _numbers(rows, "reference", "predicted")
    shares = np.linspace(0.02, 1, 99)
    axes.set(xscale="log", xlabel=f"Absolute error ({unit})", ylabel="Share of molecules below it", ylim=(0, 1))
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    axes.xaxis.set_minor_formatter(NullFormatter())
    errors = np.quantile(np.abs(predicted - reference), shares).clip(1e-9)
    return axes.plot(errors, shares, linestyle=line[1:], color=colour)[0]

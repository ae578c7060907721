"""Panels that several reports and previews share."""

import math
from typing import TYPE_CHECKING, Any

import matplotlib
import numpy as np
from matplotlib.collections import PathCollection
from matplotlib.path import Path
from mpl_toolkits.axes_grid1.anchored_artists import AnchoredSizeBar

if TYPE_CHECKING:
    from baselines.labels.parcels import Parcels

_GREEN = "#2f6f4f"
_MOST_OUTLINED = 1500  # More outlines would hide the colours.


def against(axes: Any, estimates: np.ndarray, measured: np.ndarray, unit: str) -> None:
    """Plots' measurements against the model's estimates."""
    span = [min(0, estimates.min(), measured.min()), max(estimates.max(), measured.max())]
    axes.plot(span, span, color="0.7", linestyle=":")
    size = float(np.clip(3000 / len(measured), 3, 22))
    axes.scatter(estimates, measured, size, _GREEN, alpha=0.7, linewidths=0)
    axes.set(
        xlabel=f"Estimated ({unit or 'no unit'})",
        ylabel=f"Measured ({unit or 'no unit'})",
        aspect="equal",
    )


def colours(values: np.ndarray, signed: bool = False) -> dict[str, Any]:
    """A colour map and its range, which a few extremes do not stretch."""
    known = np.abs(values[np.isfinite(values)])
    top = float(np.quantile(known, 0.99, method="higher")) if known.size else 0
    top = top or 1
    return {"cmap": "BrBG" if signed else "YlGn", "clim": (-top * signed, top)}


def scale_bar(axes: Any, metres: float) -> None:
    """Under axes on which a unit of x is so many `metres`."""
    wanted = abs(np.diff(axes.get_xlim())[0]) * metres / 3
    power = 10 ** math.floor(math.log10(wanted))
    length = max(step * power for step in (1, 2, 5) if step * power <= wanted)
    label = f"{length / 1000:g} km" if length >= 1000 else f"{length:g} m"
    place = {"bbox_to_anchor": (0, 0), "bbox_transform": axes.transAxes, "frameon": False}
    axes.add_artist(
        AnchoredSizeBar(axes.transData, length / metres, label, "upper left", sep=4, **place)
    )


def stands(axes: Any, parcels: "Parcels", values: np.ndarray, style: dict[str, Any]) -> Any:
    """Draws the parcels in the colours of their `values`. Returns what a legend needs."""
    import shapely

    own = parcels.owners < parcels.count
    paths = [
        Path.make_compound_path(
            *(Path(ring.coords, closed=True) for ring in shapely.get_rings(part))
        )
        for part in shapely.orient_polygons(parcels.parts[own])
    ]
    drawn = PathCollection(
        paths,
        array=np.ma.masked_invalid(values[parcels.owners[own]]),
        cmap=matplotlib.colormaps[style["cmap"]].with_extremes(bad="0.8"),
        clim=style["clim"],
        edgecolors="0.35",
        linewidths=0.3 * (len(paths) <= _MOST_OUTLINED),
    )
    axes.add_collection(drawn)
    left, bottom, right, top = shapely.total_bounds(parcels.parts)
    height, width = parcels.grid.pixel_sides() or (parcels.pixel_metres,) * 2
    margin = 0.02 * max(right - left, top - bottom)
    axes.set(
        xlim=(left - margin, right + margin),
        ylim=(bottom - margin, top + margin),
        aspect=height / width,
    )
    axes.axis("off")
    scale_bar(axes, width)
    return drawn


def plot_dots(axes: Any, places: np.ndarray) -> None:
    """On a map of `stands`."""
    size = float(np.clip(2000 / len(places), 0.5, 14))
    axes.scatter(places[:, 1], -places[:, 0], size, "#d95f02", linewidths=0, label="Plots")
    axes.legend(loc="upper right", bbox_to_anchor=(1, 0))

"""The look of the book's figures. Colours come from palettes made for colour-blind readers."""

from collections.abc import Sequence
from typing import Any

import matplotlib.pyplot as plt
import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from myst_nb import glue

from mbrl_core.experiments.runs import Run

COLOURS = {
    "truth": "#000000",
    "published": "#666666",
    "untrusted": "#AAAAAA",
    "blind": "#D55E00",
    "informed": "#0072B2",
    # Methods that bootstrap are warm; those that roll a model out are cool.
    "FQE": "#E69F00",
    "NFQ": "#D55E00",
    "SAC": "#CC79A7",
    "MBRO": "#0072B2",
    "fitted MBRO": "#56B4E9",
    "BSF-NFQ": "#332288",
    "authors": "#0072B2",
    "replication": "#D55E00",
    "our variant": "#44AA99",
    "MBPO": "#009E73",
    "DHMBPO": "#332288",
    "MVE": "#999933",
    "STEVE": "#882255",
    "SLBO": "#6699CC",
}

QUALITY_COLOURS = {"1": "#E6A700", "10": "#35B779", "100": "#31688E", "best": "#440154"}
QUALITY_NAMES = {"1": "1 epoch", "10": "10 epochs", "100": "100 epochs", "best": "best epoch"}


def use_book_style() -> None:
    # Opaque white, because dark mode would show through a transparent figure.
    sns.set_theme(
        context="notebook",
        style="ticks",
        font_scale=0.9,
        rc={
            "figure.figsize": (7.5, 3.2),
            "figure.dpi": 130,
            "figure.facecolor": "white",
            "figure.constrained_layout.use": True,
            "axes.spines.top": False,
            "axes.spines.right": False,
            "axes.grid": True,
            "grid.color": "#eeeeee",
            "legend.frameon": False,
        },
    )


def plot_seeds(axes: Axes, curves: Sequence[Any], colour: str, label: str | None = None) -> None:
    """A thin line for each seed, and a thick one for their mean."""
    frame = pd.concat([pd.Series(curve) for curve in curves], axis=1)
    axes.plot(frame, color=colour, linewidth=0.7, alpha=0.35)
    axes.plot(frame.mean(axis=1), color=colour, linewidth=2, label=label)


def plot_returns(axes: Axes, runs: Sequence[Run], colour: str, label: str | None = None) -> None:
    """Learning curves, against real steps."""
    plot_seeds(axes, [run.series("return") for run in runs], colour, label)
    axes.set(xlabel="real steps (thousands)")
    axes.xaxis.set_major_formatter(lambda step, _: f"{step / 1000:g}")


def plot_published(axes: Axes, curve: pd.DataFrame, label: str) -> None:
    """Someone else's mean and deviation, in grey. An empty curve draws nothing."""
    if len(curve):
        grey, (middle, spread) = COLOURS["published"], curve.T.to_numpy()
        axes.fill_between(
            curve.index, middle - spread, middle + spread, color=grey, alpha=0.15, lw=0
        )
        axes.plot(curve["mean"], "--", color=grey, label=label)


def plot_estimates(axes: Axes, found: pd.DataFrame) -> None:
    """Values and their intervals against the truth. Wide intervals may run off the axes."""
    for trusted, colour, label in ((0, "untrusted", "not trusted"), (1, "MBRO", "trusted")):
        rows = found[found.trusted == trusted]
        axes.vlines(rows.truth, rows.low, rows.high, color=COLOURS[colour], linewidth=0.8)
        axes.scatter(rows.truth, rows.value, s=12, color=COLOURS[colour], label=label, zorder=3)
    low, high = found[["truth", "value"]].stack().agg(["min", "max"])
    limits = low - 0.15 * (high - low), high + 0.15 * (high - low)
    axes.plot(limits, limits, color=COLOURS["truth"], linewidth=0.6, label="exact")
    axes.set(xlim=limits, ylim=limits)


def show(figure: Figure, name: str) -> None:
    """Display a figure, under a name by which other pages can quote it."""
    glue(name, figure)
    plt.close(figure)

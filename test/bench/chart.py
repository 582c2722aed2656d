"""Draws the ratios in the CSV files of bench and frameworks.py."""

import argparse
import csv
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

import matplotlib.pyplot as plt
from matplotlib.axes import Axes
from matplotlib.figure import Figure

Ratios = dict[str, dict[str, float]]

INK = "#24292f"
FAINT = "#d8dee4"
LOSS = "#b42318"
KINDS = {
    "by hand": ("hand-written CUDA", "#0b62c4"),
    "usual": ("usual calls (a model of common mirror classes)", "#e8a33d"),
    "framework": ("the faster of PyTorch and CuPy", "#7d8590"),
}


def read_ratios(paths: Iterable[Path]) -> Ratios:
    """Of several baselines of one kind, keeps the fastest."""
    ratios: Ratios = defaultdict(dict)
    for path in paths:
        for line in csv.DictReader(path.read_text().splitlines()):
            if line["kind"] in KINDS and line["ratio"]:
                row, ratio = ratios[line["row"]], float(line["ratio"])
                row[line["kind"]] = min(ratio, row.get(line["kind"], ratio))
    return ratios


def ratio_text(ratio: float) -> str:
    decimals = 2 if ratio < 2 else 1 if ratio < 10 else 0
    return f"{ratio:,.{decimals}f}\N{MULTIPLICATION SIGN}"


def draw_bar(axes: Axes, height: float, kind: str, ratio: float) -> None:
    label, colour = KINDS[kind]
    lost = round(ratio, 2) < 1
    axes.plot([1, ratio], [height, height], color=colour, linewidth=2.5, solid_capstyle="butt")
    axes.plot(ratio, height, "o", color=colour, markersize=5.5, label=label)
    axes.annotate(
        ratio_text(ratio),
        (ratio, height),
        xytext=(-6 if lost else 6, -0.5),
        textcoords="offset points",
        ha="right" if lost else "left",
        va="center",
        fontsize=8,
        color=LOSS if lost else INK,
    )


def draw_rows(axes: Axes, ratios: Ratios) -> None:
    """Each bar is one unit high; the rows with the largest gain come first."""
    top, middles = 0.0, {}
    for name, row in sorted(ratios.items(), key=lambda item: -max(item[1].values())):
        for place, kind in enumerate(sorted(row, key=list(KINDS).index)):
            draw_bar(axes, top + 0.75 + place, kind, row[kind])
        middles[name] = top + (len(row) + 0.5) / 2
        top += len(row) + 0.5
        axes.axhline(top, color=FAINT, linewidth=0.5, zorder=0)
    axes.set_ylim(top, 0)
    axes.set_yticks(list(middles.values()), list(middles))


def draw_scale(axes: Axes, values: list[float]) -> None:
    left, right = min(1, *values) / 2.2, max(1, *values) * 2.2
    ticks = [tick for tick in (0.01, 0.1, 0.5, 1, 2, 10, 100, 1000) if left <= tick <= right]
    axes.set_xscale("log")
    axes.set_xlim(left, right)
    axes.set_xticks(ticks, [f"{tick:,g}\N{MULTIPLICATION SIGN}" for tick in ticks])
    axes.minorticks_off()
    axes.tick_params(length=0)
    axes.grid(axis="x", color=FAINT, linewidth=0.5)
    axes.axvspan(left, 1, color=LOSS, alpha=0.05, linewidth=0)
    axes.axvline(1, color=INK, linewidth=0.8, zorder=1.8)
    axes.set_xlabel("The baseline's time divided by cmbuffer's; in the shade, cmbuffer is slower")
    axes.spines[:].set_visible(False)


def draw(ratios: Ratios, title: str) -> Figure:
    values = [ratio for row in ratios.values() for ratio in row.values()]
    height = 1.4 + 0.145 * (len(values) + len(ratios) / 2)
    figure, axes = plt.subplots(figsize=(8.5, height))
    figure.set_layout_engine("constrained", w_pad=0.15, h_pad=0.15)
    draw_rows(axes, ratios)
    draw_scale(axes, values)
    handles, labels = axes.get_legend_handles_labels()
    marks = dict(zip(labels, handles, strict=True))
    shown = [label for label, _ in KINDS.values() if label in marks]
    axes.legend(
        [marks[label] for label in shown],
        shown,
        loc="lower left",
        bbox_to_anchor=(-0.02, 1),
        ncols=len(shown),
        frameon=False,
        fontsize=8.5,
        handletextpad=0,
        columnspacing=1,
    )
    axes.set_title(title, loc="left", pad=28, fontsize=12, fontweight="bold")
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("csv", nargs="+", type=Path)
    parser.add_argument("-o", "--output", required=True, help="an .svg or .png file")
    parser.add_argument("--title", default="Speed of cmbuffer relative to the alternatives")
    arguments = parser.parse_args()
    ratios = read_ratios(arguments.csv)
    if not ratios:
        parser.error("the files hold no ratios")
    plt.rcParams.update({"font.size": 9, "text.color": INK, "svg.hashsalt": "cmbuffer"})
    draw(ratios, arguments.title).savefig(arguments.output, dpi=130, metadata={"Date": None})


if __name__ == "__main__":
    main()

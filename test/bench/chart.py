"""Draws the main ratios of a file that collect.py wrote."""

import argparse
import csv
from pathlib import Path

import matplotlib.pyplot as plt
from matplotlib.axes import Axes
from matplotlib.figure import Figure

Line = dict[str, str]
Workloads = list[tuple[str, str, str]]  # its words, its row, and how the baseline's name starts

INK = "#24292f"
COLOURS = ["#8fb8e8", "#0b62c4"]
PANELS: dict[str, Workloads] = {
    "Whole time steps, against plain kernel launches": [
        ("Hydrodynamics on 30³ zones", "hydro-30", "bare launches"),
        ("Hydrodynamics on 150³ zones", "hydro-150", "bare launches"),
    ],
    "Moving data, against what most codes do": [
        ("Pack a halo of 256³ cells (a kernel for each piece)", "halo-256-pack", "a kernel each"),
        ("Cycle over 1.5 times what fits (evict the oldest)", "spill", "least recently used"),
        ("Sort 20 million particles (gather, copy back)", "sort-nearby", "gather and copy back"),
    ],
    "Moving data, against CUDA written for that one case": [
        ("Upload 1 GiB", "upload", ""),
        ("Sort 20 million particles", "sort-nearby", "a rotating spare"),
        ("Pack a halo of 256³ cells", "halo-256-pack", "one kernel"),
        ("Add a halo to its owners", "halo-sum", ""),
        ("Migrate 1% of 4 million particles", "migrate-large", ""),
        ("Migrate 1% of 10,000 particles", "migrate-small", ""),
        ("Upload 1,000 scattered writes", "scattered", "list and kernel"),
    ],
}


def ratio_of(lines: list[Line], gpu: str, row: str, baseline: str) -> float:
    for line in lines:
        if (line["gpu"], line["row"]) == (gpu, row) and line["baseline"].startswith(baseline):
            return float(line["ratio"])
    raise SystemExit(f"there is no row {row} for the {gpu}")


def draw_panel(axes: Axes, lines: list[Line], gpus: list[str], workloads: Workloads) -> None:
    height = 0.8 / len(gpus)
    for place, gpu in enumerate(gpus):
        ratios = [ratio_of(lines, gpu, row, baseline) for _, row, baseline in workloads]
        tops = [i - 0.4 + (place + 0.5) * height for i in range(len(workloads))]
        bars = axes.barh(tops, ratios, height, color=COLOURS[place % len(COLOURS)], label=gpu)
        labels = [f"{ratio:.{2 if ratio < 2 else 1}f}\N{MULTIPLICATION SIGN}" for ratio in ratios]
        white = {"facecolor": "white", "edgecolor": "none", "pad": 0}
        axes.bar_label(bars, labels, padding=3, fontsize=8, bbox=white)
    axes.axvline(1, color=INK, linewidth=0.8, linestyle="--")
    axes.set_yticks(range(len(workloads)), [words for words, _, _ in workloads])
    axes.set_ylim(len(workloads) - 0.5, -0.5)
    axes.set_xticks([1], ["same speed"])
    axes.margins(x=0.08)
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)


def draw(lines: list[Line]) -> Figure:
    gpus = list(dict.fromkeys(line["gpu"] for line in lines))
    heights = [len(workloads) for workloads in PANELS.values()]
    figure, panels = plt.subplots(len(PANELS), figsize=(8.5, 6), height_ratios=heights)
    figure.set_layout_engine("constrained", w_pad=0.15, h_pad=0.08)
    for axes, (title, workloads) in zip(panels, PANELS.items(), strict=True):
        draw_panel(axes, lines, gpus, workloads)
        axes.set_title(title, loc="left", fontsize=10, fontweight="bold")
    panels[1].legend(loc="lower right", frameon=False)
    figure.suptitle("Speed with cmbuffer; a longer bar is faster", fontsize=12)
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("csv", type=Path)
    parser.add_argument("-o", "--output", required=True, help="an .svg or .png file")
    arguments = parser.parse_args()
    lines = list(csv.DictReader(arguments.csv.read_text().splitlines()))
    plt.rcParams.update({"font.size": 9, "text.color": INK, "svg.hashsalt": "cmbuffer"})
    draw(lines).savefig(arguments.output, dpi=130, metadata={"Date": None})


if __name__ == "__main__":
    main()

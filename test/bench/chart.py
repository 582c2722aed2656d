"""Draws the main ratios of a file that collect.py wrote."""

import argparse
import csv
from pathlib import Path

import matplotlib.pyplot as plt
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch

Line = dict[str, str]
Workload = tuple[str, str, str]  # its words, its row, and how the hand-written way's name starts

INK = "#24292f"
OURS = "#0b62c4"
BY_HAND = "#b6bec8"
BAR = 0.36

STEPS: list[Workload] = [
    ("A time step like CloverLeaf's, 125 kernels", "reflect", "patched graphs"),
    ("A time step like LULESH's, 12 kernels", "hydro-step-30", "patched graphs"),
    ("64 short kernels, a new dt in each run", "step-changing", "a patched graph"),
    ("The same, with a host read after each", "step-changing-read", "a patched graph"),
    ("A new dt, and 8 concurrent chains", "step-changing-concurrent", "a patched graph"),
    ("A new dt and new grids in each run", "step-sizes", "a patched graph"),
    ("CG, with its scalars moved to the device", "cg-device", "a graph"),
    ("64 long kernels", "step-large", "a graph"),
]
DATA: list[Workload] = [
    ("A halo of 256³ on a node (one rank, to itself)", "exchange-on-node-256", ""),
    ("The same, as if between nodes", "exchange-off-node-256", ""),
    ("Cycle over 1.5 times what fits", "spill", ""),
    ("Permute 20 million particles", "sort-nearby", "a rotating spare"),
]
PANELS = {"Steps": STEPS, "Moving data": DATA}


def ratio_of(lines: list[Line], row: str, kind: str, name: str = "") -> float:
    for line in lines:
        if (line["row"], line["kind"]) == (row, kind) and line["baseline"].startswith(name):
            return float(line["ratio"])
    raise SystemExit(f"the row {row} has no baseline {kind} {name}")


def draw_bar(axes: Axes, place: float, speed: float, colour: str) -> None:
    axes.barh(place, speed, BAR, color=colour)
    label = f"{speed:.1f}\N{MULTIPLICATION SIGN}"
    axes.text(max(speed, 1) + 0.12, place, label, va="center", fontsize=8)  # clear of the line


def draw_panel(axes: Axes, lines: list[Line], workloads: list[Workload]) -> None:
    for place, (_, row, by_hand) in enumerate(workloads):
        speed = ratio_of(lines, row, "usual")
        draw_bar(axes, place - BAR / 2 if by_hand else place, speed, OURS)
        if by_hand:
            ours_to_theirs = ratio_of(lines, row, "by hand", by_hand)
            draw_bar(axes, place + BAR / 2, speed / ours_to_theirs, BY_HAND)
    axes.axvline(1, color=INK, linewidth=0.8, linestyle="--")
    axes.set_yticks(range(len(workloads)), [words for words, _, _ in workloads])
    axes.set_ylim(len(workloads) - 0.5, -0.5)
    axes.set_xticks([1], ["the usual way"])
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)


def draw(lines: list[Line]) -> Figure:
    gpus = list(dict.fromkeys(line["gpu"] for line in lines))
    figure, panels = plt.subplots(
        len(PANELS),
        len(gpus),
        figsize=(9, 6.2),
        height_ratios=[len(workloads) for workloads in PANELS.values()],
        sharex=True,
        sharey="row",
        squeeze=False,
        layout="constrained",
    )
    for row, (title, workloads) in zip(panels, PANELS.items(), strict=True):
        for axes, gpu in zip(row, gpus, strict=True):
            draw_panel(axes, [line for line in lines if line["gpu"] == gpu], workloads)
            axes.set_title(f"{title}, {gpu}", loc="left", fontsize=10, fontweight="bold")
            axes.margins(x=0.15)
    keys = {"cmbuffer": OURS, "By hand: for a step, a graph built for that one case": BY_HAND}
    patches = [Patch(color=colour, label=words) for words, colour in keys.items()]
    figure.legend(handles=patches, loc="outside lower center", ncols=2, frameon=False)
    figure.suptitle("Speed against the usual CUDA calls; a longer bar is faster", fontsize=12)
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

#!/usr/bin/env python3
"""Draws the file that a stage of the tutorial wrote."""

import argparse

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.colors import to_rgb
from matplotlib.patches import Patch

COLOURS = {"a": "#0072b2", "b": "#e69f00", "c": "#f4f1ea"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=argparse.FileType("rb"), help="such as step.bin")
    parser.add_argument("picture", help="such as spirals.png")
    arguments = parser.parse_args()

    values = np.fromfile(arguments.results, dtype=np.float32)
    n, count = (int(size) for size in values[:2])
    samples = values[2 : 2 + count]
    fields = values[2 + count :].reshape(len(COLOURS), n, n)
    shares = np.moveaxis(fields / fields.sum(axis=0), 0, -1)
    palette = np.array([to_rgb(colour) for colour in COLOURS.values()])

    figure, (left, right) = plt.subplots(1, 2, figsize=(9, 4), layout="constrained")
    left.imshow((shares @ palette).clip(0, 1), origin="lower", interpolation="nearest")
    left.set(title="The species at the end", xlabel="x (cells)", ylabel="y (cells)")
    keys = [Patch(facecolor=c, edgecolor="grey", label=name) for name, c in COLOURS.items()]
    left.legend(handles=keys, loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    right.plot(np.arange(1, count + 1), samples, color=COLOURS["a"])
    right.set(title="Species a in the centre cell", xlabel="sample", ylabel="density")
    right.spines[["top", "right"]].set_visible(False)
    figure.savefig(arguments.picture, dpi=100)


if __name__ == "__main__":
    main()

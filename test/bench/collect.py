"""Joins the CSV files of bench and frameworks.py from several GPUs, without their targets
and the sweeps' single points."""

import argparse
import csv
import sys
from pathlib import Path

COLUMNS = [
    "row",
    "gpu",
    "unit",
    "ours",
    "ours_spread",
    "kind",
    "baseline",
    "theirs",
    "theirs_spread",
    "ratio",
]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="+", metavar="GPU=FILE")
    output = csv.DictWriter(sys.stdout, COLUMNS, extrasaction="ignore", lineterminator="\n")
    runs = [run.partition("=") for run in parser.parse_args().runs]
    if not all(gpu and path for gpu, _, path in runs):
        parser.error("name each file's GPU, as in H100=bench.csv")
    output.writeheader()
    for gpu, _, path in runs:
        for line in csv.DictReader(Path(path).read_text().splitlines()):
            if " " not in line["row"]:
                output.writerow(line | {"gpu": gpu})


if __name__ == "__main__":
    main()

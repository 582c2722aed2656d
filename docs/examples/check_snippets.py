#!/usr/bin/env python3
"""Checks that the code in the docs is taken from programs that the tests build and run."""

import re
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
SUFFIXES = {".c", ".h", ".cpp", ".hpp", ".cu", ".f90", ".py"}
BLOCK = re.compile(r"^ *```(?:c|cpp|cuda|fortran|python)\n(.*?)^ *```", re.MULTILINE | re.DOTALL)


def whole_lines(text: str) -> str:
    """Drops indentation and blank lines; the outer newlines keep a match to whole lines."""
    lines = (line.strip() for line in text.splitlines())
    return "\n" + "\n".join(line for line in lines if line) + "\n"


def main() -> int:
    sources = [
        whole_lines(path.read_text(encoding="utf-8"))
        for folder in ("docs/examples", "test")
        for path in (ROOT / folder).rglob("*")
        if path.suffix in SUFFIXES
    ]
    found = missing = 0
    for page in sorted([*ROOT.glob("README.md"), *ROOT.glob("docs/*.md")]):
        text = page.read_text(encoding="utf-8")
        for block in BLOCK.finditer(text):
            excerpt = whole_lines(block[1])
            if any(excerpt in source for source in sources):
                found += 1
            else:
                missing += 1
                line = text.count("\n", 0, block.start()) + 1
                print(f"{page.relative_to(ROOT)}:{line}: not in docs/examples/ or test/")
    print(f"{found} excerpts found, {missing} missing")
    return 0 if found and not missing else 1


if __name__ == "__main__":
    sys.exit(main())

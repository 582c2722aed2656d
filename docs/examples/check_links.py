#!/usr/bin/env python3
"""Checks that each link in the manual leads to a file, and to a heading if it names one."""

import re
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
FENCED = re.compile(r"^ *```.*?^ *```", re.MULTILINE | re.DOTALL)
INLINE = re.compile(r"`[^`\n]*`")
HEADING = re.compile(r"^#+ (.*)$", re.MULTILINE)
LINK = re.compile(r"\]\((?![a-z]+:)([^)#\s]*)(?:#([^)\s]*))?\)")


def prose(page: Path) -> str:
    return FENCED.sub("", page.read_text(encoding="utf-8"))


def anchors(page: Path) -> set[str]:
    """As GitHub makes them."""
    titles = HEADING.findall(prose(page))
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def main() -> int:
    found = broken = 0
    for page in sorted([ROOT / "README.md", *ROOT.glob("docs/*.md")]):
        for path, anchor in LINK.findall(INLINE.sub("", prose(page))):
            target = page.parent / path if path else page
            if target.exists() and (not anchor or anchor in anchors(target)):
                found += 1
            else:
                broken += 1
                print(f"{page.relative_to(ROOT)}: nothing at {path}{anchor and '#'}{anchor}")
    print(f"{found} links found, {broken} broken")
    return 0 if found and not broken else 1


if __name__ == "__main__":
    sys.exit(main())

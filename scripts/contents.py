"""Bring the map in nbs/index.ipynb up to date: a line for each module, with its own title and summary.

A cell of the index whose heading ends in a folder, such as `nbs/training/`, lists that folder. The lines keep their
order, which is a reading order, and a new notebook joins at the end.
"""

import re
import sys
from pathlib import Path

from fastcore.nbio import read_nb, write_nb

NBS = Path(__file__).resolve().parents[1] / "nbs"
HEADING = re.compile(r"#+ .*`nbs/(.*)`\n")
ENTRY = re.compile(r"\n- \[.*?\]\((.+?)\).*")
LINK = re.compile(r"\[(.*?)\]\(.*?\)")
OPENING = re.compile(r"# (.+)\n> (.+)")


def entry(path):
    """The line for the notebook at `path`."""
    opening = OPENING.match(read_nb(path).cells[0].source)
    if not opening:
        sys.exit(f"{path} must open with '# Title', and then '> A summary in one line.'")
    summary = LINK.sub(r"\1", opening[2])  # its links start from another folder
    return f"\n- [{opening[1]}]({path.relative_to(NBS).as_posix()}): {summary}"


def modules(folder):
    """The notebooks of `folder` that export a module."""
    return [path for path in sorted(folder.glob("*.ipynb")) if b"#| default_exp" in path.read_bytes()]


def main():
    index = read_nb(NBS / "index.ipynb")
    for cell in index.cells:
        if heading := HEADING.match(cell.source):
            present = modules(NBS / heading[1])
            listed = [NBS / link for link in ENTRY.findall(cell.source)]
            in_order = [path for path in dict.fromkeys(listed + present) if path in present]
            cell.set_source(ENTRY.sub("", cell.source).rstrip() + "\n" + "".join(map(entry, in_order)))
    write_nb(index, NBS / "index.ipynb")


if __name__ == "__main__":
    main()

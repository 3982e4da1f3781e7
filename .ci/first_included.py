"""Prints each FILE with the first of the HEADERS that it includes, however indirectly, or "none".

Usage: first_included.py --flags=FLAGS --headers=HEADERS FILE...
The preprocessor could tell too, but would read LibTorch's headers again for each file.
"""

import argparse
import re
from functools import cache
from pathlib import Path

parser = argparse.ArgumentParser()
parser.add_argument("--flags", required=True)
parser.add_argument("--headers", type=str.split, required=True)
parser.add_argument("files", nargs="+", type=Path)
arguments = parser.parse_args()
folders = [Path(each) for each in re.findall(r"(?:-I|-isystem\s+)(\S+)", arguments.flags)]


@cache
def find(name: str, beside: Path) -> Path | None:
    paths = (each / name for each in [beside, *folders])
    return next((path.resolve() for path in paths if path.is_file()), None)


@cache
def included_by(file: Path) -> set[Path]:
    names = re.findall(r'^#include [<"](.+?)[>"]', file.read_text(), re.MULTILINE)
    return {found for name in names if (found := find(name, file.parent))}


for file in arguments.files:
    seen: set[Path] = set()
    new = included_by(file)
    while new:
        seen |= new
        new = set().union(*map(included_by, new)) - seen
    print(file, next((name for name in arguments.headers if find(name, Path()) in seen), "none"))

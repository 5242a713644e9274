"""Tokenizes the first so many files of Python's own library."""

import sys
import tokenize
from pathlib import Path

for path in (sorted(Path(tokenize.__file__).parent.glob("*.py")) * 10)[: int(sys.argv[1])]:
    with path.open("rb") as source:
        list(tokenize.tokenize(source.readline))

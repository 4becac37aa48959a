"""Runs the named benchmarks, or all of them, and prints a table. `make bench` sets it up."""

import importlib
import sys
from pathlib import Path

import rig

if __name__ == "__main__":
    known = sorted(path.stem[6:] for path in Path(__file__).parent.glob("bench_*.py"))
    if unknown := set(sys.argv[1:]) - set(known):
        sys.exit(f"there is no benchmark {unknown.pop()}; choose from {', '.join(known)}")
    print("| Measure | Figures | Target | |\n|---|---|---|---|")
    for name in sys.argv[1:] or known:
        importlib.import_module(f"bench_{name}").main()
    sys.exit(1 if rig.missed else 0)

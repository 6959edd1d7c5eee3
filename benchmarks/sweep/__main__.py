"""Time every feature through each interface, at a usual size and at ten times that.

python benchmarks/sweep LIBRISPEECH_FOLDER [--only NAME...]
"""

import argparse
import sys
import tempfile
from importlib import import_module
from pathlib import Path

from harness import CASES, SCALE, Case, Cost, measure
from inputs import Inputs

ALLOWED_NOISE = 1.5  # each size is timed once


def row(case: Case, usual: Cost, large: Cost) -> str:
    growth = large.seconds / usual.seconds
    is_too_fast = max(growth, large.mebibytes / usual.mebibytes) > ALLOWED_NOISE * case.job_growth
    cells = [
        case.name,
        case.interface,
        f"{case.size:,} {case.unit}",
        f"{usual.seconds:.2f} → {large.seconds:.2f}",
        f"{usual.mebibytes:,.0f} → {large.mebibytes:,.0f}",
        f"**{growth:.1f}, faster than its job**" if is_too_fast else f"{growth:.1f}",
    ]
    return f"| {' | '.join(cells)} |"


def main() -> int:
    for file in sorted(Path(__file__).parent.glob("cases_*.py")):
        import_module(file.stem)
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("corpus", type=Path, metavar="LIBRISPEECH_FOLDER")
    parser.add_argument(
        "--only",
        nargs="+",
        default=[""],
        metavar="NAME",
        help="the cases whose 'name/interface' holds one of these, such as beam or /server",
    )
    arguments = parser.parse_args()
    chosen = [
        case
        for case in CASES
        if any(name.lower() in f"{case.name}/{case.interface}".lower() for name in arguments.only)
    ]
    if not chosen:
        parser.error(f"the cases are: {', '.join(dict.fromkeys(case.name for case in CASES))}")

    print(f"| Case | Interface | Usual size | Seconds, usual → {SCALE}× | Peak MiB | Time growth |")
    print("|---|---|---|---|---|---|", flush=True)
    failures = 0
    with tempfile.TemporaryDirectory() as scratch:
        for case in chosen:
            try:
                print(
                    row(case, *measure(case, Inputs(arguments.corpus, Path(scratch)))), flush=True
                )
            except Exception as error:
                print(f"{case.name}/{case.interface} failed: {error!r}", file=sys.stderr)
                failures += 1
    return min(failures, 1)


if __name__ == "__main__":
    sys.exit(main())

"""python -m benchmarks.fuzz [--short] [--seed N] [TARGET ...]"""

import argparse
from random import Random

from benchmarks.fuzz.checks import STEP, fuzz
from benchmarks.fuzz.targets import TARGETS
from recloser.breakers.base.text import printable

# For each target: mutated inputs, pumps, and the pumps that go on to its limit.
_FULL, _SHORT = (5000, 200, 2), (150, 10, 0)


def main() -> int:
    parser = argparse.ArgumentParser(description="Fuzz recloser's parsers.")
    parser.add_argument("targets", nargs="*", metavar="TARGET", help=", ".join(TARGETS))
    parser.add_argument("--short", action="store_true", help="fewer and smaller inputs, for CI")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    if unknown := set(args.targets) - set(TARGETS):
        parser.error(f"there is no target {unknown.pop()!r}")
    amounts, faults = _SHORT if args.short else _FULL, 0
    for name in args.targets or TARGETS:
        found = fuzz(TARGETS[name], Random(f"{args.seed} {name}"), *amounts)
        line = f"{name}: {amounts[0]} mutated, {amounts[1]} pumped, {len(found.faults)} faults"
        if found.size:
            line += (
                f"; the dearest took {found.seconds:.2f} s at {found.size:,} characters, "
                f"{found.growth:.1f} times as long as at 1/{STEP} of that"
            )
        print(line, flush=True)
        for fault, shown in found.faults.items():
            print(f"  {printable(fault)}\n    {shown:.2000}", flush=True)
        faults += len(found.faults)
    return 1 if faults else 0


raise SystemExit(main())

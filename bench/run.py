"""Runs the benchmarks against the server in PGHOST. scripts/bench starts one, and calls this."""

import argparse
import sys

import calls
import derived
import facts
import growth
import overheads
import periods
import snapshots
import streams
import tracking
import versus_dbt
import versus_sql

PARTS = {"sql": versus_sql.measure, "overheads": overheads.measure, "growth": growth.measure,
         "facts": facts.measure, "derived": derived.measure, "streams": streams.measure,
         "periods": periods.measure, "dbt": versus_dbt.measure,
         "snapshots": snapshots.measure, "tracking": tracking.measure, "calls": calls.measure}


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/bench")
    parser.add_argument("--keys", type=int, default=1_000_000)
    parser.add_argument("parts", nargs="*", metavar="PART")
    arguments = parser.parse_args()
    if not 10_000 <= arguments.keys <= 4_000_000 or not set(arguments.parts) <= set(PARTS):
        parser.error(f"give 10000 to 4000000 keys, and parts among {', '.join(PARTS)}")

    figures = []
    for part in arguments.parts or PARTS:
        for figure in PARTS[part](arguments.keys):
            print(figure, file=sys.stderr, flush=True)
            figures.append(figure)
    print("\nRatios of times; lower is better.\n", *figures, sep="\n")
    return 0 if all(figure.is_met for figure in figures) else 1


if __name__ == "__main__":
    sys.exit(main())

"""Runs one plain MPI benchmark on every contender by turns, and reports against the best peer."""

import argparse
import json
import subprocess
import sys
from pathlib import Path

from contenders import CONTENDERS, ROOT, SETTINGS, Contender, Setting
from results import Results, plot, summary, tables, write_into

LIMIT_SECONDS = 120


def take_turn(contender: Contender, setting: Setting, build: Path, results: Results) -> None:
    command = contender.command(setting, build)
    # When testnet is killed, its whole cluster goes with it.
    run = subprocess.run(
        command, capture_output=True, text=True, timeout=LIMIT_SECONDS, check=False
    )
    rows = [json.loads(line) for line in run.stdout.splitlines() if line.startswith("{")]
    if len(rows) != len(setting.collectives) * len(setting.sizes) or not all(
        row["right"] for row in rows
    ):
        sys.exit(f"{contender.name} failed: {' '.join(command)}\n{run.stdout}{run.stderr}")
    for row in rows:
        times = results.setdefault((setting.name, row["collective"]), {}).setdefault(
            row["bytes"], {}
        )
        times[contender.name] = min(row["seconds"], times.get(contender.name, float("inf")))


def main() -> None:
    names = [setting.name for setting in SETTINGS]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=ROOT / "build")
    parser.add_argument("--rounds", type=int, default=8)
    parser.add_argument(
        "--setting", choices=names, action="append", help="default: all, which rewrites the docs"
    )
    arguments = parser.parse_args()

    results: Results = {}
    for setting in SETTINGS:
        if setting.name not in (arguments.setting or names):
            continue
        for turn in range(arguments.rounds):
            print(f"{setting.name}: round {turn + 1} of {arguments.rounds}", file=sys.stderr)
            for contender in CONTENDERS:
                if contender.enters(setting):
                    take_turn(contender, setting, arguments.build.resolve(), results)
    print(tables(results))
    if not arguments.setting:
        write_into(ROOT / "docs/performance.md", summary(results))
        plot(results, ROOT / "docs/figures/race.png")


if __name__ == "__main__":
    main()

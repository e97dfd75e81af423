"""Races Ringlet and JAX's Gloo by turns on test hosts, and prints a Markdown table."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).parent
TESTNET = HERE.parents[1] / "scripts/testnet"

Times = dict[str, list[float]]  # Seconds a call, by collective and then by size.


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hosts", type=int, default=1)
    parser.add_argument("--ranks", type=int, default=2, help="in all, shared equally by the hosts")
    parser.add_argument("--unbound", action="store_true", help="do not give each rank one core")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument(
        "--sizes",
        type=int,
        nargs="+",
        default=[8, 3_000, 48_000, 800_000, 12_000_000],
        help="bytes of each rank's input",
    )
    options = parser.parse_args()
    if min(options.hosts, options.ranks, options.rounds) < 1 or options.ranks % options.hosts:
        parser.error("the numbers must be positive, and the ranks a multiple of the hosts")
    return options


def take_turn(implementation: str, options: argparse.Namespace) -> Times:
    hosts = ",".join(f"host{i}:{options.ranks // options.hosts}" for i in range(options.hosts))
    bound = not options.unbound and options.ranks <= len(os.sched_getaffinity(0))
    pinning = ["--pin"] if bound and options.hosts == options.ranks else []
    binding = "hwthread" if bound and options.hosts == 1 else "none"
    with tempfile.NamedTemporaryFile("r") as output:
        subprocess.run(
            [
                *[str(TESTNET), "--hosts", str(options.hosts), *pinning, "--"],
                *["mpirun", "-H", hosts, "--bind-to", binding],
                *["ringlet", "exec", "--", sys.executable, str(HERE / "sweep.py"), output.name],
                *map(str, options.sizes),
            ],
            env=os.environ
            | {"JAX_PLATFORMS": "cpu", "JAX_CPU_COLLECTIVES_IMPLEMENTATION": implementation},
            stdout=subprocess.DEVNULL,  # Gloo reports each connection.
            check=True,
            timeout=600,
        )
        times: Times = json.load(output)
    return times


def main() -> None:
    options = parse_options()
    rounds = [
        (take_turn("mpi", options), take_turn("gloo", options)) for _ in range(options.rounds)
    ]
    print("| Ringlet / Gloo, µs |", " | ".join(f"{size:,} B" for size in options.sizes), "|")
    print("|---" * (len(options.sizes) + 1) + "|")
    for name in rounds[0][0]:
        cells = []
        for i in range(len(options.sizes)):
            ringlet, gloo = (min(turns[side][name][i] for turns in rounds) * 1e6 for side in (0, 1))
            cells.append(f"{ringlet:,.0f} / {gloo:,.0f} ({gloo / ringlet:.1f}x)")
        print(f"| {name} |", " | ".join(cells), "|")


if __name__ == "__main__":
    main()

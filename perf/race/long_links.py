"""Races 50 MB collectives on long links against Open MPI, bare sockets and the links' limit."""

import argparse
from pathlib import Path

from contenders import CONTENDERS, OURS, ROOT, Contender, Setting
from race import take_turn
from results import Results, table

BYTES = 50_000_000
PAYLOAD_RATE = 1e9 / 8 * 1448 / 1514  # Of a 1 Gbit/s link, after the headers.
SOCKETS = Contender("8 bare sockets", "debian", program="socket_bench")
PEER = CONTENDERS[1]
# The bytes that the busiest of 4 hosts must send, as a multiple of the size.
SHARES = {"allreduce": 1.5, "broadcast": 1.0, "all_gather": 0.75, "all_to_all": 0.75}


def setting(options: str, hosts: int = 2, works: tuple[str, ...] = ("allreduce",)) -> Setting:
    return Setting(options, hosts, 1, ("--rate", "1gbit", *options.split()), works, (BYTES,))


PAIRS = tuple(
    map(setting, ("--rtt 50", "--rtt 150", "--rtt 50 --loss 0.1", "--rtt 2 --flow-rate 200mbit"))
)
FOUR = setting("--rtt 50", 4, tuple(SHARES))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=ROOT / "build")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    build = arguments.build.resolve()

    pairs: Results = {}
    four: Results = {}
    for _ in range(arguments.rounds):
        for pair in PAIRS:
            for contender in (CONTENDERS[0], SOCKETS, PEER):
                take_turn(contender, pair, build, pairs)
        for contender in (CONTENDERS[0], PEER):
            take_turn(contender, FOUR, build, four)

    names = [OURS, SOCKETS.name, PEER.name]
    rows = []
    for (options, _work), by_size in pairs.items():
        times = by_size[BYTES]
        rates = [f"{BYTES * 8e-6 / times[name]:.0f}" for name in names]
        rows.append([f"`{options}`", *rates, f"**{times[SOCKETS.name] / times[OURS]:.2f}**"])
    print(table(["2 hosts, allreduce, Mbit/s", *names, "Of the sockets"], rows))
    rows = []
    for (_options, work), by_size in four.items():
        limit = SHARES[work] * BYTES / PAYLOAD_RATE + 0.025
        rows.append([work, *(f"{limit / by_size[BYTES][name]:.2f}" for name in (OURS, PEER.name))])
    print(table(["4 hosts, `--rtt 50`, of the links' limit", OURS, PEER.name], rows))


if __name__ == "__main__":
    main()

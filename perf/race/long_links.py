"""Races collectives between hosts against other MPIs, bare sockets and the links' limit."""

import argparse
import json
import secrets
import subprocess
import tempfile
from pathlib import Path

from contenders import CONTENDERS, OURS, ROOT, Contender, Setting
from race import LIMIT_SECONDS, take_turn
from results import Results, Times, table

BYTES = 50_000_000
PAYLOAD_RATE = 1e9 / 8 * 1448 / 1514  # Of a 1 Gbit/s link, after the headers.
SOCKETS = Contender("8 bare sockets", "debian", program="socket_bench")
RINGLET, *PEERS = CONTENDERS
KEYED = f"{OURS} with a key"
# The bytes that the busiest of 4 hosts must send, as a multiple of the size.
SHARES = {"allreduce": 1.5, "broadcast": 1.0, "all_gather": 0.75, "all_to_all": 0.75}


def setting(options: str, hosts: int = 2, works: tuple[str, ...] = ("allreduce",)) -> Setting:
    return Setting(options, hosts, 1, ("--rate", "1gbit", *options.split()), works, (BYTES,))


PAIRS = tuple(
    map(setting, ("--rtt 50", "--rtt 150", "--rtt 50 --loss 0.1", "--rtt 2 --flow-rate 200mbit"))
)
FOUR = setting("--rtt 50", 4, tuple(SHARES))


def best_peer(times: Times) -> tuple[float, str]:
    return min((times[peer.name], peer.name) for peer in PEERS if peer.name in times)


def race_pairs(build: Path, rounds: int, keyed: Contender, peers: list[Contender]) -> str:
    results: Results = {}
    for turn in range(rounds):
        for pair in PAIRS:
            # The MPIs are far behind, and take up to a minute each.
            for contender in (RINGLET, keyed, SOCKETS, *(peers if turn == 0 else ())):
                take_turn(contender, pair, build, results)
    rows = []
    for (options, _work), by_size in results.items():
        times = by_size[BYTES]
        peer, name = best_peer(times)
        shown = (times[OURS], times[KEYED], times[SOCKETS.name], peer)
        rates = [f"{BYTES * 8e-6 / time:.0f}" for time in shown]
        rates[-1] += f" ({name})"
        rows.append([f"`{options}`", *rates, f"**{times[SOCKETS.name] / times[OURS]:.2f}**"])
    heads = ["2 hosts, allreduce, Mbit/s", OURS, KEYED, SOCKETS.name, "Best MPI", "Of the sockets"]
    return table(heads, rows)


def race_four(build: Path, rounds: int, keyed: Contender, peers: list[Contender]) -> str:
    results: Results = {}
    for contender in (*[RINGLET, keyed] * rounds, peers[0]):
        take_turn(contender, FOUR, build, results)
    rows = []
    for (_options, work), by_size in results.items():
        limit = SHARES[work] * BYTES / PAYLOAD_RATE + 0.025
        times = by_size[BYTES]
        shares = [f"{limit / times[name]:.2f}" for name in (OURS, KEYED, peers[0].name)]
        rows.append([work, f"**{shares[0]}**", *shares[1:]])
    return table(["4 hosts, `--rtt 50`, of the links' limit", OURS, KEYED, peers[0].name], rows)


def ringlet_perf(build: Path, network: str, options: str) -> list[float]:
    """Runs ringlet-perf on two hosts, and returns each contender's time in microseconds."""
    command = [str(ROOT / "scripts/testnet"), *network.split(), "--", "mpirun", "-H", "host0,host1"]
    command += [str(build / "perf/ringlet-perf"), "--json", *options.split()]
    output = subprocess.check_output(command, timeout=LIMIT_SECONDS)
    return [row["time_us"] for row in json.loads(output)["sweeps"][0]["rows"]]


def race_ourselves(build: Path, rounds: int) -> str:
    options = f"--rounds {rounds} --sizes 11M --codec none --codec int8"
    plain, coded = ringlet_perf(build, "--rate 100mbit --rtt 50", options)
    options = f"--rounds {rounds} --sizes 48M"
    one, two = (ringlet_perf(build, f"--rate 1gbit --nics {nics}", options)[0] for nics in (1, 2))
    rows = [
        ["int8 against f32: 11 MiB, 100 Mbit/s, 50 ms", f"**{plain / coded:.2f}**"],
        ["Two NICs against one: 48 MiB, 1 Gbit/s each", f"**{one / two:.2f}**"],
    ]
    return table(["2 hosts, allreduce", "Times as fast"], rows)


def race_cipher(build: Path, rounds: int, keyed: Contender) -> str:
    """Each host has one core, which both encrypts and decrypts the whole array."""
    unlimited = Setting("unlimited", 2, 1, ("--pin",), sizes=(BYTES,))
    results: Results = {}
    for contender in [RINGLET, keyed] * rounds:
        take_turn(contender, unlimited, build, results)
    times = results["unlimited", "allreduce"][BYTES]
    rates = {name: 2 * BYTES / time for name, time in times.items()}
    speed = ["openssl", "speed", "-mr", "-seconds", "2", "-bytes", "16384", "-evp", "aes-128-gcm"]
    output = subprocess.check_output(speed, text=True, stderr=subprocess.DEVNULL)
    rates["`openssl speed`, AES-128-GCM alone"] = float(output.rsplit(":", 1)[1])
    rows = [[name, f"{rate * 8e-9:.1f}"] for name, rate in rates.items()]
    return table(["2 hosts, allreduce, no limit on the link", "Gbit/s a core, out plus in"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=ROOT / "build")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--one-peer", action="store_true", help="race Open MPI 4.1 alone")
    arguments = parser.parse_args()
    build = arguments.build.resolve()
    peers = PEERS[:1] if arguments.one_peer else PEERS
    with tempfile.NamedTemporaryFile("w") as key:
        print(secrets.token_hex(32), file=key, flush=True)
        keyed = Contender(KEYED, "debian", f"-x RINGLET_KEY_FILE={key.name}")
        print(race_pairs(build, arguments.rounds, keyed, peers), flush=True)
        print(race_four(build, arguments.rounds, keyed, peers), flush=True)
        print(race_cipher(build, arguments.rounds, keyed), flush=True)
    print(race_ourselves(build, arguments.rounds))


if __name__ == "__main__":
    main()

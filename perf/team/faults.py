"""What kills and joins cost a team, and torchft's replicas. docs/performance.md has the method.

tests/support/with-python scripts/testnet --hosts 4 -- python perf/team/faults.py kills

torchft 0.2.0 needs opentelemetry-sdk 1.39; a much newer one lacks a name that it imports.
"""

import argparse
import itertools
import json
import os
import random
import statistics
import subprocess
import sys
import threading
import time
from pathlib import Path
from typing import Any

MEMBER = Path(__file__).with_name("member.py")
SMALL = {"width": 128, "batch": 64, "local_steps": 50, "step_time": 0.04}
# 50 MB of parameters. With the outer momentum and AdamW's two moments, that is 200 MB of state.
LARGE = {"width": 15723, "batch": 1, "local_steps": 4, "step_time": 0.5}

_ports = itertools.count(29500)


class Life:
    """One process of a member."""

    def __init__(self, host: int, job: dict[str, Any], variables: dict[str, str]) -> None:
        self.killed_at: float | None = None
        self.events: list[dict[str, Any]] = []
        self._process = subprocess.Popen(
            ["testnet", "on", f"host{host}", sys.executable, MEMBER, json.dumps(job)],
            env=os.environ | variables,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            text=True,
        )
        threading.Thread(target=self._read, daemon=True).start()

    def _read(self) -> None:
        for line in self._process.stdout or ():
            if line.startswith("{"):
                self.events.append(json.loads(line))

    def all(self, kind: str) -> list[dict[str, Any]]:
        return [event for event in self.events if event["event"] == kind]

    def kill(self) -> None:
        self.killed_at = self.killed_at or time.time()
        self._process.kill()
        self._process.wait()


class Run:
    """Members are on hosts 0 to 2. torchft's lighthouse is on host 3, and is never killed."""

    def __init__(self, options: argparse.Namespace, library: str, **job: Any) -> None:
        port = next(_ports)
        self.job = job | {"library": library, "patience": options.patience}
        self.lives: list[Life] = []
        self.members: dict[int, Life] = {}
        self._variables = {
            "RINGLET_RENDEZVOUS": ",".join(f"host{host}:{port}" for host in range(3)),
            "TORCHFT_LIGHTHOUSE": f"http://host3:{port}",
            "GLOO_SOCKET_IFNAME": "eth0",
        }
        self._lighthouse = None
        if library == "torchft":
            # The members' errors are not shown, so a broken installation must fail here.
            subprocess.run([sys.executable, "-c", "import torchft"], check=True)
            patience = int(1000 * options.patience)
            program = (
                "import signal, torchft.coordination as c; "
                f"server = c.LighthouseServer('0.0.0.0:{port}', 2, {patience}, 100, 500); "
                "signal.pause()"
            )
            self._lighthouse = subprocess.Popen(
                ["testnet", "on", "host3", sys.executable, "-c", program], stderr=subprocess.DEVNULL
            )
            time.sleep(5)

    def start(self, host: int) -> None:
        self.members[host] = Life(host, self.job | {"seed": len(self.lives)}, self._variables)
        self.lives.append(self.members[host])

    def commits(self) -> list[float]:
        """When each round was first seen."""
        times: dict[int, float] = {}
        for event in (event for life in self.lives for event in life.all("round")):
            times[event["round"]] = min(event["time"], times.get(event["round"], event["time"]))
        return sorted(times.values())

    def wait_for_round(self, number: int) -> None:
        deadline = time.time() + 600
        while len(self.commits()) < number:
            if time.time() > deadline:
                sys.exit(f"{self.job['library']} does not get to round {number}")
            time.sleep(0.05)

    def end(self) -> None:
        for life in self.lives:
            life.kill()
        if self._lighthouse:
            self._lighthouse.kill()


def with_kills(run: Run, period: float | None, restarts: int) -> list[float]:
    """Kills the members in turn, and starts each again at once. Returns the times of the kills."""
    chance, kills = random.Random(0), []
    for host in range(3):
        run.start(host)
    run.wait_for_round(2)
    for host in itertools.islice(itertools.cycle(range(3)), restarts if period else 0):
        time.sleep((period or 0) + chance.uniform(-1, 1))
        if len(run.commits()) > run.job["rounds"] - 4:
            break
        run.members[host].kill()
        kills.append(time.time())
        run.start(host)
    return kills


def goodput(run: Run, since: str) -> float:
    """The share of time spent in steps that counted, from each process's first event `since`."""
    useful = total = 0.0
    start = run.commits()[1]
    for life in run.lives:
        rounds = life.all("round")
        begins = [max(start, event["time"]) for event in life.all(since)]
        if not rounds or not begins:
            continue
        counted = sum(event["counts"] for event in rounds if event["time"] > begins[0] + 0.5)
        useful += counted * run.job["local_steps"] * run.job["step_time"]
        total += rounds[-1]["time"] - begins[0]
    return useful / total


def delays(run: Run, kills: list[float]) -> tuple[float, list[float]]:
    """Returns the median time of a round, and the extra time of each round with a kill."""
    spans = list(itertools.pairwise(run.commits()))
    usual = statistics.median(end - start for start, end in spans)
    return usual, [end - start - usual for start, end in spans for at in kills if start < at <= end]


def measure_kills(options: argparse.Namespace, library: str) -> None:
    for period in None, 15:
        run = Run(options, library, rounds=options.rounds, **SMALL)
        kills = with_kills(run, period, 1000)
        run.wait_for_round(options.rounds)
        time.sleep(3)
        run.end()
        usual, later = delays(run, kills)
        losses = {round(event["loss"], 4) for life in run.lives for event in life.all("loss")}
        print(
            f"{library}, {len(kills)} kills: rounds of {usual:.3f} s, at worst "
            f"{max(later, default=0):.3f} s longer after a kill; "
            f"goodput {goodput(run, 'round'):.1%}, "
            f"or {goodput(run, 'ready'):.1%} with the wait to be admitted; loss {losses}",
            flush=True,
        )


def measure_recovery(options: argparse.Namespace, library: str) -> None:
    """Rounds of one short step, so that most kills fall into an exchange."""
    run = Run(options, library, **SMALL | {"rounds": 10**9, "local_steps": 1, "step_time": 0})
    kills = with_kills(run, 10, 6)
    run.wait_for_round(len(run.commits()) + 10)
    run.end()
    gaps = list(itertools.pairwise(run.commits()))
    # A round that was all but over may still commit just after the kill.
    worst = [
        max(end - start for start, end in gaps if at < end and start < at + 0.5) for at in kills
    ]
    print(
        f"{library}: rounds of {delays(run, [])[0]:.3f} s; the longest at a kill takes "
        f"{statistics.median(worst):.3f} s in the median, and {max(worst):.3f} s at worst",
        flush=True,
    )


def measure_join(options: argparse.Namespace, library: str) -> None:
    run = Run(options, library, rounds=10**9, **LARGE)
    for host in 0, 1:
        run.start(host)
    run.wait_for_round(3)
    costs = []
    for _ in range(3):
        run.start(2)
        newcomer = run.members[2]
        while sum(event["counts"] for event in newcomer.all("round")) < 8:
            run.wait_for_round(len(run.commits()) + 1)
        ready, admitted = newcomer.all("ready")[0]["time"], newcomer.all("round")[1]["time"]
        spans = list(itertools.pairwise(event["time"] for event in run.members[0].all("round")))
        usual = statistics.median(end - start for start, end in spans[-5:])
        during = [end - start for start, end in spans if end > ready and start < admitted - 0.5]
        costs.append(sum(max(span - usual, 0) for span in during))
        newcomer.kill()
        run.wait_for_round(len(run.commits()) + 1)
    run.end()
    print(
        f"{library}: rounds of {usual:.2f} s; joins cost",
        *(f"{x:.2f} s" for x in costs),
        flush=True,
    )


def measure_rounds(options: argparse.Namespace, library: str) -> None:
    """Times the language model's rounds, with one step on one row: the exchange dominates."""
    run = Run(options, library, rounds=10**9, width=0, batch=1, local_steps=1, step_time=0)
    with_kills(run, None, 0)
    run.wait_for_round(options.rounds)
    run.end()
    print(f"{library}: rounds of {delays(run, [])[0]:.3f} s", flush=True)


def main() -> None:
    measures = {
        "kills": measure_kills,
        "recovery": measure_recovery,
        "join": measure_join,
        "rounds": measure_rounds,
    }
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("measure", choices=measures)
    parser.add_argument("--libraries", nargs="+", default=["ringlet", "torchft"])
    parser.add_argument("--rounds", type=int, default=50, help="of each run with and without kills")
    parser.add_argument("--patience", type=float, default=10, help="torchft's timeouts, in seconds")
    options = parser.parse_args()
    for library in options.libraries:
        measures[options.measure](options, library)


if __name__ == "__main__":
    main()

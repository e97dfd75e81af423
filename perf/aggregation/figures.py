#!/usr/bin/env python3
"""Measures the figures of docs/performance.md on test hosts, and draws its plot.

usage: figures.py BUILD [EXPERIMENT]...

BUILD is a build folder with tests. Each experiment's runs are kept there, so that `plot` can follow
later. The default is all of: drift dense link loss balance rounds plot.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

Rows = list[dict[str, float]]
Runs = dict[str, Rows]

ROOT = Path(__file__).resolve().parents[2]
TESTNET = ROOT / "scripts/testnet"
MEETING = "10.77.0.1:29401"

DEMO_ACCURACY = 0.8851
DILOCO = "--method diloco --local-steps 50 --codec int8 --rate 0.02"
LINK_RUNS = {
    "DiLoCo, int8": DILOCO,
    "streaming DiLoCo, int8": f"{DILOCO} --fragments 2 --overlap 5",
    "local SGD, int8": "--method local_sgd --local-steps 50 --codec int8 --rate 0.04",
}


def start(rank: int, size: int, hosts: int, command: list[str]) -> subprocess.Popen[bytes]:
    place = {"RINGLET_RENDEZVOUS": "10.77.0.1:29400", "RINGLET_RANK": rank, "RINGLET_SIZE": size}
    return subprocess.Popen(
        [TESTNET, "on", f"host{rank % hosts}", *command],
        env=os.environ | {name: str(value) for name, value in place.items()},
    )


def job(size: int, hosts: int, command: list[str]) -> None:
    """Runs inside the test hosts. It avoids mpirun, which ends the job when a rank is killed."""

    def sent() -> int:
        counters = (subprocess.check_output([TESTNET, "bytes", f"host{h}"]) for h in range(hosts))
        return sum(int(text.split()[0]) for text in counters)

    before = sent()
    ranks = [start(rank, size, hosts, command) for rank in range(size)]
    if "--victim" in command:
        victim = int(command[command.index("--victim") + 1])
        ranks.pop(victim).wait()
        if "--meet" in command:
            ranks.append(start(victim, size, hosts, [*command, "--replace", str(size)]))
    if any(rank.wait() for rank in ranks):
        sys.exit("a rank failed")
    print("link_bytes", sent() - before)


def run(name: str, program: Path, flags: str, ranks: int, hosts: int = 1, rate: str = "") -> Runs:
    """Returns rank 0's output, a dict for each line. The last also has the bytes on all links."""
    command = ["timeout", "900", str(TESTNET), "--hosts", str(hosts)]
    command += ["--rate", rate] if rate else []
    command += ["--", sys.executable, __file__, "--job", str(ranks), str(hosts), str(program)]
    output = subprocess.check_output(command + flags.split(), text=True)
    lines = [line.split() for line in output.splitlines() if ":" not in line]
    *rows, last = (dict(zip(w[::2], map(float, w[1::2]), strict=True)) for w in lines)
    rows[-1] |= last
    print(f"{name:28}", *(f" {key} {value:g}" for key, value in rows[-1].items()), flush=True)
    return {name: rows}


class Experiments:
    def __init__(self, build: Path) -> None:
        self.build = build
        self.trainer = build / "examples/local_steps/local_steps"

    def drift(self) -> Runs:
        """Counts the rounds until 80% accuracy, on data sorted by label."""
        flags = "--model softmax --split sorted --batch 160 --local-steps 20 --report 20 --goal 0.8"
        flags += " --schedule constant --momentum 0 --weight-decay 0 --steps 6000"
        runs: Runs = {}
        for method in ("local_sgd", "scaffold"):
            for rate in (0.01, 0.03, 0.1, 0.3):
                all_flags = f"{flags} --method {method} --rate {rate}"
                runs |= run(f"{method} {rate}", self.trainer, all_flags, ranks=5)
        return runs

    def on_slow_links(self, name: str, flags: str) -> Runs:
        return run(name, self.trainer, f"{flags} --report 200", ranks=4, hosts=4, rate="100mbit")

    def dense(self) -> Runs:
        return self.on_slow_links("synchronous SGD, dense", "--method sgd")

    def link(self) -> Runs:
        runs: Runs = {}
        for name, flags in LINK_RUNS.items():
            runs |= self.on_slow_links(name, flags)
        return runs

    def loss(self) -> Runs:
        flags = f"{DILOCO} --victim 2 --report 4690"
        runs = run("one rank lost", self.trainer, flags, ranks=4, hosts=4)
        flags += f" --meet {MEETING}"
        return runs | run("and replaced", self.trainer, flags, ranks=4, hosts=4)

    def balance(self) -> Runs:
        flags = "--batch 1024 --steps 60 --slow 1 --balance"
        runs: Runs = {}
        for turn in range(3):
            for policy in ("static", "dynamic", "adaptive"):
                runs |= run(f"{policy} {turn}", self.trainer, f"{flags} {policy}", ranks=2)
        return runs

    def rounds(self) -> Runs:
        """A round of a large model: alone, which times the arithmetic, and over a link."""
        program = self.build / "tests/aggregation/round"
        runs: Runs = {}
        for method in ("local_sgd", "diloco", "scaffold"):
            runs |= run(f"{method}, alone", program, f"{method} none 200", ranks=1)
        for flags in ("diloco none", "diloco int8", "scaffold int8"):
            name = f"{flags}, 1 Gbit/s"
            runs |= run(name, program, f"{flags} 200", ranks=2, hosts=2, rate="1gbit")
        return runs

    def kept(self, experiment: str) -> Path:
        return self.build / f"aggregation-{experiment}.json"

    def plot(self) -> None:
        from matplotlib.figure import Figure

        figure = Figure(figsize=(9, 3.6), layout="constrained")
        by_time, by_bytes = figure.subplots(1, 2, sharey=True)
        for experiment in ("dense", "link"):
            for name, rows in json.loads(self.kept(experiment).read_text()).items():
                accuracy = [100 * row["accuracy"] for row in rows]
                by_time.semilogx([row["seconds"] for row in rows], accuracy, ".-")
                by_bytes.semilogx([row["sent"] / 1e6 for row in rows], accuracy, ".-", label=name)
        by_time.set(xlabel="seconds", ylabel="test accuracy, %")
        by_bytes.set(xlabel="megabytes sent by rank 0")
        goal = 100 * DEMO_ACCURACY - 0.5
        for axes in (by_time, by_bytes):
            axes.axhline(goal, color="grey", linestyle="--", label="the demo's, less 0.5 points")
            axes.xaxis.set_major_formatter("{x:g}")
            axes.grid(alpha=0.3)
        by_bytes.legend(loc="lower right", fontsize="small")
        figure.suptitle("Fashion-MNIST on 4 test hosts at 100 Mbit/s", fontsize="medium")
        figure.savefig(ROOT / "docs/figures/aggregation.png", dpi=100)


def main(arguments: list[str]) -> None:
    if arguments[:1] == ["--job"]:
        return job(int(arguments[1]), int(arguments[2]), arguments[3:])
    known = ["drift", "dense", "link", "loss", "balance", "rounds", "plot"]
    if not arguments or not Path(arguments[0]).is_dir() or set(arguments[1:]) - set(known):
        sys.exit(__doc__)
    experiments = Experiments(Path(arguments[0]).resolve())
    for name in arguments[1:] or known:
        if runs := getattr(experiments, name)():
            experiments.kept(name).write_text(json.dumps(runs))


if __name__ == "__main__":
    main(sys.argv[1:])

#!/usr/bin/env python3
"""Measures the figures of docs/aggregation.md on test hosts, and draws its plot.

usage: figures.py BUILD [EXPERIMENT]...

BUILD is a build folder with tests. Each experiment's runs are kept there, so that `plot` can follow
later. The default is all of: drift dense link loss balance rounds plot.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
TESTNET = ROOT / "scripts/testnet"
MEETING = "10.77.0.1:29401"

DILOCO = "--method diloco --local-steps 35 --codec int8 --rate 0.02"
LINK_RUNS = {
    "DiLoCo, int8": DILOCO,
    "streaming DiLoCo, int8": f"{DILOCO} --fragments 2 --overlap 5",
    "local SGD, int8": "--method local_sgd --local-steps 35 --codec int8 --rate 0.04",
}


def start(rank, size, hosts, command):
    place = {"RINGLET_RENDEZVOUS": "10.77.0.1:29400", "RINGLET_RANK": rank, "RINGLET_SIZE": size}
    return subprocess.Popen(
        [TESTNET, "on", f"host{rank % hosts}", *command],
        env=os.environ | {name: str(value) for name, value in place.items()},
    )


def job(size, hosts, command):
    """Runs inside the test hosts. There is no mpirun, which would end the job with its victim."""

    def sent():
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


def run(program, flags, ranks=4, hosts=1, rate=None):
    """Rank 0's lines of names and numbers. The last also has the bytes on all links."""
    command = [
        "timeout",
        "900",
        TESTNET,
        "--hosts",
        str(hosts),
        *(["--rate", rate] if rate else []),
    ]
    command += ["--", sys.executable, __file__, "--job", str(ranks), str(hosts), program]
    output = subprocess.check_output(command + flags.split(), text=True)
    lines = [line.split() for line in output.splitlines() if ":" not in line]
    *rows, last = (dict(zip(w[::2], map(float, w[1::2]), strict=True)) for w in lines)
    rows[-1] |= last
    return rows


def show(name, rows):
    print(
        f"{name:32}", "  ".join(f"{key} {value:g}" for key, value in rows[-1].items()), flush=True
    )
    return rows


class Experiments:
    def __init__(self, build):
        self.build = build

    def train(self, name, flags, **where):
        return show(name, run(self.build / "examples/local_steps/local_steps", flags, **where))

    def drift(self):
        """Rounds until 80%, on data sorted by label."""
        flags = "--model softmax --split sorted --batch 160 --local-steps 20 --report 20 --goal 0.8"
        flags += " --schedule constant --momentum 0 --weight-decay 0 --steps 6000"
        return {
            f"{method} {rate}": self.train(
                f"{method} {rate}", f"{flags} --method {method} --rate {rate}", ranks=5
            )
            for method in ("local_sgd", "scaffold")
            for rate in (0.01, 0.03, 0.1, 0.3)
        }

    def dense(self):
        name = "synchronous SGD, dense"
        return {name: self.train(name, "--method sgd", hosts=4, rate="100mbit")}

    def link(self):
        return {n: self.train(n, flags, hosts=4, rate="100mbit") for n, flags in LINK_RUNS.items()}

    def loss(self):
        flags = f"{DILOCO} --victim 2 --report 4690"
        runs = {"one rank lost": flags, "and replaced": f"{flags} --meet {MEETING}"}
        return {name: self.train(name, flags, hosts=4) for name, flags in runs.items()}

    def balance(self):
        flags = "--batch 1024 --steps 60 --slow 1 --balance"
        return {
            f"{policy} {turn}": self.train(policy, f"{flags} {policy}", ranks=2)
            for turn in range(3)
            for policy in ("static", "dynamic", "adaptive")
        }

    def rounds(self):
        """A round of a large model: alone, which times the arithmetic, and over a link."""
        program = self.build / "tests/aggregation/round"
        runs = {}
        for method in ("local_sgd", "diloco", "scaffold"):
            name = f"{method}, alone"
            runs[name] = show(name, run(program, f"{method} none 200", ranks=1))
        for flags in ("diloco none", "diloco int8", "scaffold int8"):
            name = f"{flags}, 1 Gbit/s"
            runs[name] = show(name, run(program, f"{flags} 200", ranks=2, hosts=2, rate="1gbit"))
        return runs

    def kept(self, experiment):
        return self.build / f"aggregation-{experiment}.json"

    def plot(self):
        from matplotlib.figure import Figure

        figure = Figure(figsize=(9, 3.4), layout="constrained")
        by_time, by_bytes = figure.subplots(1, 2, sharey=True)
        for experiment in ("dense", "link"):
            for name, rows in json.loads(self.kept(experiment).read_text()).items():
                accuracy = [100 * row["accuracy"] for row in rows]
                by_time.semilogx([row["seconds"] for row in rows], accuracy, ".-")
                by_bytes.semilogx([row["sent"] / 1e6 for row in rows], accuracy, ".-", label=name)
        by_time.set(xlabel="seconds", ylabel="test accuracy, %")
        by_bytes.set(xlabel="megabytes sent by rank 0")
        for axes in (by_time, by_bytes):
            axes.grid(alpha=0.3)
        by_bytes.legend(loc="lower center", fontsize="small")
        figure.suptitle("Fashion-MNIST on 4 test hosts at 100 Mbit/s", fontsize="medium")
        figure.savefig(ROOT / "docs/aggregation.png", dpi=100)


def main(arguments):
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

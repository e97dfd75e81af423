"""Members that a test starts on the test hosts. Each prints a line for each round that it has."""

import itertools
import os
import re
import signal
import subprocess
import sys
import textwrap
import threading
import time
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[3]
ROUND = re.compile(r"round (\d+): (\d+) members, model (.*)")

_ports = itertools.count(21000, 10)


class Members:
    def __init__(self):
        self.port = next(_ports)
        self.variables = {"RINGLET_PEER_TIMEOUT": "1s"}
        self.processes, self.output, self.latest = {}, {}, {}
        self.results, self.conflicts = {}, []
        self._readers = {}

    def list(self, count):
        hosts = (f"host{host}:{self.port}" for host in range(count))
        self.variables["RINGLET_RENDEZVOUS"] = ",".join(hosts)

    def start(self, key, *arguments, host=None, **variables):
        """A key is a host's number, unless `host` is given. A text with lines is a program."""
        if "\n" in arguments[0]:
            arguments = "-c", textwrap.dedent(arguments[0]), *arguments[1:]
        on = "scripts/testnet", "on", f"host{key if host is None else host}"
        self.latest.pop(key, None)
        self.processes[key] = process = subprocess.Popen(
            [*on, sys.executable, *map(str, arguments)],
            cwd=ROOT,
            env=os.environ | self.variables | {name: str(x) for name, x in variables.items()},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
        )
        self.output[key] = []
        self._readers[key] = threading.Thread(target=self._read, args=[key, process], daemon=True)
        self._readers[key].start()

    def _read(self, key, process):
        for line in process.stdout:
            self.output[key].append(line.rstrip())
            if (found := ROUND.search(line)) and self.processes[key] is process:
                number, size, model = int(found[1]), int(found[2]), found[3]
                if self.results.setdefault(number, model) != model:
                    self.conflicts.append((key, number, model, self.results[number]))
                self.latest[key] = number, size

    def signal(self, key, number):
        os.killpg(self.processes[key].pid, number)

    def until(self, holds):
        deadline = time.monotonic() + 120
        while not holds():
            assert time.monotonic() < deadline, {key: x[-8:] for key, x in self.output.items()}
            time.sleep(0.02)

    def train_together(self, *keys, size=None):
        """Waits until exactly these members have had three more rounds together."""

        def have_reached(goal):
            for key in keys:
                assert self.processes[key].poll() is None, "\n".join(self.output[key][-30:])
            latest = (self.latest.get(key, (0, 0)) for key in keys)
            return all(number >= goal and count == (size or len(keys)) for number, count in latest)

        self.until(lambda: have_reached(1))
        goal = max(self.results) + 3
        self.until(lambda: have_reached(goal))

    def finish(self, key, status=0):
        """Waits for the member to exit. Each new round that it has restarts the time limit."""
        while (reader := self._readers[key]).is_alive():
            seen = self.latest.get(key)
            self.until(lambda seen=seen: not reader.is_alive() or self.latest.get(key) != seen)
        assert self.processes[key].wait() == status, "\n".join(self.output[key][-120:])
        return self.output[key]


@pytest.fixture
def members():
    if "TESTNET_HOSTS" not in os.environ:
        pytest.skip("there are no test hosts")
    members = Members()
    yield members
    for key, process in members.processes.items():
        if process.poll() is None:
            members.signal(key, signal.SIGKILL)
        process.wait()
    assert not members.conflicts, "a round has two results"

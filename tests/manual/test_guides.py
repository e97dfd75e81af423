"""Runs the commands of the manual's guides, as they stand, on the test hosts."""

import json
import os
import re
import signal
import subprocess
import textwrap
from pathlib import Path

import pytest
import yaml

ROOT = Path(__file__).parents[2]
COUNT = """
    import numpy as np, ringlet
    with ringlet.init() as comm:
        x = np.ones(1)
        comm.allreduce(x)
        print(f"{x[0]:g} ranks")
"""


def block(page, words):
    """The one code block of the page that has these words."""
    text = (ROOT / f"docs/{page}.md").read_text()
    blocks = re.findall(r"^```\w*\n(.*?)^```", text, re.MULTILINE | re.DOTALL)
    (found,) = (code for code in blocks if words in code)
    return found


def write_program(text):
    Path("train.py").write_text(textwrap.dedent(text))


@pytest.fixture
def start(tmp_path, monkeypatch):
    if "TESTNET_HOSTS" not in os.environ:
        pytest.skip("there are no test hosts")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OMPI_MCA_hwloc_base_binding_policy", "none")  # The hosts share the cores.
    processes = []

    def start(commands, host=0, **variables):
        process = subprocess.Popen(
            ["testnet", "on", f"host{host}", "bash", "-ec", commands],
            env=os.environ | {name: str(value) for name, value in variables.items()},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
        )
        processes.append(process)
        return process

    yield start
    for process in processes:
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def output_of(process, status=0):
    output, _ = process.communicate(timeout=120)
    assert process.returncode == status, output
    return output


def test_speed_up_an_mpi_job(start):
    subprocess.run(["mpicc", ROOT / "tests/cli/mpi_hello.c", "-o", "job"], check=True)
    assert "mpi" in output_of(start(block("mpi", "--vs-mpi")))
    for words in "host1 ringlet exec", "RINGLET_MPI_CODEC":
        assert output_of(start(block("mpi", words))) == "2 ranks\n"
    report = output_of(start(block("mpi", "-x RINGLET_LOG=info")))
    assert re.search("MPI_Allreduce +2 taken", report), report


def test_launch_under_mpirun(start):
    write_program(COUNT)
    for words in "exec -- python train.py", "--survive":
        page = (ROOT / "docs/launch.md").read_text()
        command = re.search(f"^mpirun .*{words}.*", page, re.MULTILINE)[0]
        assert output_of(start(command)).count("4 ranks") == 4


def test_launch_with_no_launcher(start):
    write_program(COUNT)
    ranks = [start(block("launch", "$NODE"), node, NODE=node) for node in range(2)]
    assert [output_of(rank) for rank in ranks] == 2 * ["2 ranks\n"]


def test_launch_with_the_variables_of_the_kubernetes_job(start):
    write_program(COUNT)
    job = yaml.safe_load(block("launch", "kind: Job").replace("train-0.train", "host0"))["spec"]
    (container,) = job["template"]["spec"]["containers"]
    variables = {entry["name"]: entry["value"] for entry in container["env"]}
    pods = [
        start(" ".join(container["command"]), index % 3, JOB_COMPLETION_INDEX=index, **variables)
        for index in range(job["completions"])
    ]
    assert [output_of(pod) for pod in pods] == 4 * ["4 ranks\n"]


def test_launch_with_the_variables_for_tpu_vms(start):
    write_program(COUNT)
    ranks = [
        start(block("launch", "$FIRST_HOST"), index, FIRST_HOST="host0", SLICE=index, WORKER=worker)
        for index in range(2)
        for worker in range(4)
    ]
    assert [output_of(rank) for rank in ranks] == 8 * ["8 ranks\n"]


def test_preemptible_machines_finish_though_one_is_killed(start):
    setup = """
        import os, pathlib, signal, time, numpy as np, ringlet
        params, lr, steps = np.zeros(4, np.float32), 0.1, iter(range(10**9))
        def gradient(params):
            time.sleep(0.001)
            if next(steps) == 100 and "VICTIM" in os.environ and not os.path.exists("killed"):
                pathlib.Path("killed").touch()
                os.kill(os.getpid(), signal.SIGKILL)
            while sync.rounds >= 20 and team.size < 3 and next(steps) % 100:
                time.sleep(0.001)  # Leaves the victim time to come back.
            return params - 3
    """
    loop = block("preemptible", "# a newcomer gets")
    write_program(textwrap.dedent(setup) + loop + "print('model', params.round(1), team.size)")
    command = block("preemptible", "until python")
    members = [start(command, 0), start(command, 1), start(command, 2, VICTIM=1)]
    for member in members:
        assert "model [3. 3. 3. 3.] 3" in output_of(member)
    assert Path("killed").exists()


def test_two_sites_with_one_open_port(start):
    write_program(COUNT)
    output_of(start(block("sites", "openssl rand")))
    rule = "type filter hook input priority 0; iif != lo tcp flags == syn tcp dport != {} drop;"
    try:
        for host, port in (0, 29500), (1, 1):
            output_of(start(f"nft 'table inet w {{ chain in {{ {rule.format(port)} }}; }}'", host))
        sites = [start(block("sites", "$SITE"), site, SITE=site) for site in range(2)]
        first, second = map(output_of, sites)
    finally:
        for host in 0, 1:
            start("nft delete table inet w", host).wait()
    assert "TLS" in first and first.endswith("2 ranks\n") and second == "2 ranks\n"


def test_choose_a_codec(start):
    assert "int8" in output_of(start(block("codecs", "ringlet-perf")))


def test_a_job_hangs(start):
    write_program("""
        import os, time, ringlet
        def load_next_batch():
            while not os.path.exists("go"):
                time.sleep(0.05)
        with ringlet.init() as comm:
            comm.barrier()
            if comm.rank == 1:
                time.sleep(1.5)
                print("stuck", flush=True)
                load_next_batch()
                os._exit(1)
            comm.barrier()
    """)
    variables = {"RINGLET_DUMP": "dumps", "RINGLET_TRACE": "traces"}
    ranks = [start(block("launch", "$NODE"), node, NODE=node, **variables) for node in range(2)]
    assert ranks[1].stdout.readline() == "stuck\n"
    verdict = output_of(start(block("hangs", "ringlet doctor\n")), 2)
    assert "rank 1 has not arrived" in verdict and "load_next_batch" in verdict
    assert "barrier" in output_of(start(block("hangs", "ringlet top")))
    Path("go").touch()
    assert "PeerLost" in output_of(ranks[0], 1)
    assert "rank 1" in output_of(start(block("hangs", "doctor dumps")), 2)
    output_of(start(block("hangs", "ringlet trace")))
    assert "barrier" in json.dumps(json.loads(Path("merged.json").read_text()))


def test_look_at_a_topology(start):
    assert "hierarchical_direct" in output_of(start(block("topology", "ringlet topo")))
    Path("hosts.json").write_text(block("files", '"torus"'))
    assert "host1" in output_of(start("ringlet topo --topology hosts.json"))

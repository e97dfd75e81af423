from pathlib import Path

import pytest

import ringlet

SAMPLES = Path(__file__).parents[3] / "topology/samples"


def test_a_communicator_has_a_cost_model(comm):
    cluster = ringlet.Cluster(comm)
    assert cluster.size == comm.size
    assert cluster.host_of(comm.rank) == comm.host_of(comm.rank)
    estimates = cluster.estimate("allreduce", 1 << 20)
    # The others are chosen only for invariant sums.
    usual = {name for name in ringlet.algorithms("allreduce") if not name.startswith("fixed_")}
    assert {each.algorithm for each in estimates} == usual
    assert cluster.lower_bound("allreduce", 1 << 20) <= estimates[0].seconds < estimates[-1].seconds


def test_an_imagined_cluster_takes_files_and_codecs():
    cluster = ringlet.Cluster(profile=SAMPLES / "profile-v1.json")
    plain, small = (cluster.estimate("allreduce", 3_000_000, codec=c)[0] for c in ("", "int8"))
    assert plain.wire_seconds / small.wire_seconds == pytest.approx(3.9, rel=0.05)
    pair = ringlet.Cluster(topology=SAMPLES / "topology-v1.json").subset([0, 1])
    assert (pair.slice_of(0), pair.slice_of(1)) == (1, 0)
    assert pair.exchange_time([(0, 1, 1 << 20)]) > pair.copy_time(1 << 20, 4096) > 0
    with pytest.raises(ringlet.InvalidArgument, match="from 2x2 to 32x32"):
        ringlet.Cluster(pod="64x64")


def test_idle_memory_can_be_given_back():
    assert ringlet.trim_memory() <= 4 << 20

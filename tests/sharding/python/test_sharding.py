"""Every rank of a job of 4 runs these. Ranks 0 and 3 are one slice, and 1 and 2 the other."""

import json
import os
import pickle
from concurrent.futures import FIRST_COMPLETED, ThreadPoolExecutor, wait
from pathlib import Path

import numpy as np
import pytest

import ringlet
from ringlet import Mesh, Sharding

MESH = Mesh((2, 2), ("x", "y"))
WHOLE = np.arange(5 * 6, dtype=np.float32).reshape(5, 6)


@pytest.fixture(scope="session")
def comm():
    os.environ["MEGASCALE_NUM_SLICES"] = "2"
    os.environ["MEGASCALE_SLICE_ID"] = "0110"[int(os.environ["PMIX_RANK"])]
    with ringlet.init(timeout=60) as world:
        yield world


def shard(layout, rank):
    if rank not in layout.mesh.device_ids:
        return np.empty(0, WHOLE.dtype)
    return WHOLE[tuple(slice(*ends) for ends in layout.slices(WHOLE.shape)[rank])]


def test_all_vectors_match():
    lines = (Path(__file__).parents[1] / "sharding_vectors.jsonl").read_text().splitlines()
    assert len(lines) == 300
    for case in map(json.loads, lines):
        mesh = Mesh(case["mesh_shape"], case["axis_names"], case["device_ids"])
        layout = Sharding(mesh, case["spec"])
        assert layout.hlo() == case["hlo_sharding"]
        assert layout.slices(case["tensor_shape"]) == {
            int(device): [tuple(ends) for ends in box] for device, box in case["slices"].items()
        }


def test_layouts_are_values():
    mesh = Mesh(np.array([2, 2]), ["x", "y"], np.arange(4))
    layout = Sharding(mesh, (("y", 0), None))
    assert layout.spec == (("y", "x"), None)
    assert {layout: 1}[Sharding.from_hlo(layout.hlo(), MESH)] == 1
    assert layout != "text"
    for value in (
        layout,
        Sharding(Mesh((2, 2), None, (3, 1, 2, 0)), [1], partial=0, uneven="dtensor"),
    ):
        assert pickle.loads(pickle.dumps(value)) == value
    assert repr(layout) == "Sharding(y+x, -)"
    assert Sharding(Mesh((2, 2), None, range(4)), [1], partial=0).partial == (0,)
    assert Sharding(MESH, [("x", "y")], uneven="dtensor").local_shape([5], 3) == (1,)
    assert ringlet.normalise_hlo("{ {devices=[1]<=[1]}, {manual} }") == "{{replicated}, {manual}}"


@pytest.mark.parametrize(
    ("spec", "words"),
    [
        ("x", "an entry for each dimension"),
        ({"x", "y"}, "an entry for each dimension"),
        ((None, ("x", ("y",))), "entry 1 of the spec: expected an axis"),
        ((True,), "entry 0 of the spec: expected an axis"),
        ((1.5,), "entry 0 of the spec: expected an axis"),
        (("z",), 'no axis "z"'),
        (("x", 0), "already used in entry 0"),
    ],
)
def test_a_wrong_spec_is_refused_by_place(spec, words):
    with pytest.raises(ringlet.InvalidArgument, match=words):
        Sharding(MESH, spec)


def test_axes_and_replicas_have_communicators(comm):
    total = np.array([comm.rank])
    MESH.communicator(comm, "x").allreduce(total)
    assert total[0] == 2 + comm.rank % 2 * 2
    assert MESH.communicator(comm, ("y", "x")).rank == [0, 2, 1, 3][comm.rank]
    assert Sharding(MESH, ("x",)).replicas(comm).rank == comm.rank % 2
    assert (Mesh((1,)).communicator(comm, 0) is None) == (comm.rank != 0)


def test_meshes_follow_the_hosts(comm):
    assert ringlet.hybrid_mesh(comm, (1, 2), (2, 1)).device_ids == [0, 3, 1, 2]
    assert ringlet.parallelize(comm, "hybrid", model=2).mesh.groups("model") == [[0, 3], [1, 2]]
    chips = [(2 * x + y, 0, (x, y, 0)) for x in range(2) for y in range(2)]
    assert ringlet.hybrid_mesh(chips, (2, 2)).device_ids == [0, 2, 1, 3]


def test_an_imagined_cluster_serves_for_planning():
    cluster = ringlet.Cluster(hosts=2, ranks_per_host=2, slices=2)
    assert ringlet.hybrid_mesh(cluster, (2, 1), (1, 2)).device_ids == [0, 2, 1, 3]
    sizes = {"parameter_bytes": 1 << 20, "activation_bytes": 1 << 30, "layers": 4}
    assert ringlet.parallelize(cluster, "adaptive", **sizes).mesh.shape == (4, 1, 1)
    rows, whole = Sharding(MESH, ["y"]), Sharding(MESH, [None])
    (move,) = ringlet.plan_reshard(cluster, rows, whole, [1 << 20], "f32")
    assert (move.kind, move.axes, move.result) == ("all_gather", ("y",), whole)


@pytest.mark.parametrize(
    "target",
    [
        Sharding(MESH, (None, None)),
        Sharding(MESH, (None, ("y", "x"))),
        Sharding(Mesh((3,), None, (3, 0, 1)), (0, None)),
    ],
)
def test_reshard_equals_slicing(comm, target):
    source = Sharding(MESH, ("x", "y"))
    result = ringlet.reshard(comm, shard(source, comm.rank), source, target, WHOLE.shape)
    np.testing.assert_array_equal(result, shard(target, comm.rank), strict=True)


def test_a_plan_checks_its_arrays_and_fills_a_strided_one(comm):
    source, target = Sharding(MESH, (None, None), partial="x"), Sharding(MESH, (None, "x"))
    plan = ringlet.Reshard(comm, source, target, WHOLE.shape, "f32")
    assert plan.moves[-1].result == target
    wide = np.zeros((5, 6), np.float32)
    with pytest.raises(ringlet.InvalidArgument, match=r"shape \(6, 5\)"):
        plan.run(WHOLE.T, wide[:, ::2])
    with pytest.raises(ringlet.InvalidArgument, match="the plan is for f32"):
        plan.run(WHOLE.astype(np.int32), np.zeros(15, np.int32))
    plan.run(WHOLE, wide[:, ::2])
    np.testing.assert_array_equal(wide[:, ::2], 2 * shard(target, comm.rank))
    assert not wide[:, 1::2].any()


def test_a_plan_refuses_a_second_thread(comm):
    plan = ringlet.Reshard(comm, Sharding(MESH, ["x"]), Sharding(MESH, [None]), [2], "f64")
    mine, out = np.array([comm.rank // 2], np.float64), np.zeros(2)
    with ThreadPoolExecutor() as pool:
        # Until the others come, one of rank 0's threads is inside and the other is turned away.
        runs = [pool.submit(plan.run, mine, out) for _ in range(2 if comm.rank == 0 else 0)]
        for refused in wait(runs, return_when=FIRST_COMPLETED).done:
            assert "each thread needs its own" in str(refused.exception())
        comm.barrier()
        if comm.rank != 0:
            plan.run(mine, out)
    assert out.tolist() == [0, 1]


def test_torch_tensors_come_back_as_such(comm):
    torch = pytest.importorskip("torch")
    source, target = Sharding(MESH, ("x", None)), Sharding(MESH, (None, "y"))
    mine = torch.tensor(shard(source, comm.rank), dtype=torch.bfloat16)
    result = ringlet.reshard(comm, mine, source, target, WHOLE.shape)
    assert result.dtype == torch.bfloat16
    assert result.tolist() == shard(target, comm.rank).tolist()

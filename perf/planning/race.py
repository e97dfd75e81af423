"""Compares planned shardings with hand-written ones, by what XLA compiles on 8 CPU devices."""

import argparse
import functools
import math
import re
import time
from typing import Any

import jax
import numpy as np
from jax.sharding import AbstractMesh, Mesh, NamedSharding, PartitionSpec
from models import MODELS, Llama, Training, tensor_parallel_dimension, tokens

import ringlet.jax
from ringlet.jax._planning.plan import peak_of

COLLECTIVE = re.compile(
    r" = (.*?) (all-reduce|all-gather|reduce-scatter|all-to-all|collective-permute)\("
)


def group_size(line: str) -> int:
    if found := re.search(r"replica_groups=mesh\[(.*?)\].*?\{(.*?)\}", line):
        sizes = dict(axis.split("=") for axis in found[1].split(","))
        parts = re.findall(r"('.*?')(?::\(\d+\)(\d+))?", found[2])
        return math.prod(int(part or sizes[axis]) for axis, part in parts)
    if found := re.search(r"replica_groups=\[\d+,(\d+)\]", line):
        return int(found[1])
    found = re.search(r"replica_groups=\{\{(.*?)\}", line)
    return found[1].count(",") + 1 if found else 2


def bytes_sent(compiled: Any) -> float:
    """The bytes that a device sends if each collective is optimal. These programs have no loops."""
    total = 0.0
    for line in compiled.as_text().splitlines():
        if found := COLLECTIVE.search(line):
            arrays = re.findall(r"([a-z]+)(\d*)\[([\d,]*)\]", found[1])
            size = sum(
                int(bits or 8) / 8 * math.prod(map(int, filter(None, shape.split(","))))
                for _, bits, shape in arrays
            )
            n = group_size(line)
            total += size * {
                "all-reduce": 2 * (n - 1) / n,
                "reduce-scatter": n - 1,
                "collective-permute": 1,
            }.get(found[2], (n - 1) / n)
    return total


def fsdp_step(training: Training, mesh: Mesh, shardings: Any) -> Any:
    """Gathers each parameter once and scatters its gradient, whatever XLA would have chosen."""
    specs, axes = jax.tree.map(lambda one: one.spec, shardings), mesh.axis_names

    def gathered(leaf: jax.Array, spec: PartitionSpec) -> jax.Array:
        return jax.lax.all_gather(leaf, axes, tiled=True) if spec else leaf

    def loss(params: Any, batch: jax.Array) -> Any:
        whole = jax.tree.map(gathered, params, specs[0])
        return jax.lax.pmean(training.model.apply(whole, batch), axes)

    return jax.shard_map(
        functools.partial(training.step, loss=loss),
        mesh=mesh,
        in_specs=(*specs, PartitionSpec(axes)),
        out_specs=(*specs, PartitionSpec()),
    )


def by_hand(training: Training, mesh: Mesh, style: str) -> Any:
    def split(dimension: int | None) -> NamedSharding:
        spec = [] if dimension is None else [*[None] * dimension, mesh.axis_names]
        return NamedSharding(mesh, PartitionSpec(*spec))

    def place(path: Any, leaf: Any) -> NamedSharding:
        if style == "tensor parallel" and leaf.ndim:
            return split(tensor_parallel_dimension(jax.tree_util.keystr(path), leaf.ndim))
        is_split = style.startswith("FSDP") and leaf.ndim and leaf.shape[0] % mesh.size == 0
        return split(0 if is_split else None)

    shapes = jax.eval_shape(training.begin)
    state = jax.tree.map_with_path(place, shapes[:2])
    batch = split(None if style == "tensor parallel" else 0)
    step = fsdp_step(training, mesh, state) if style == "FSDP by shard_map" else training.step
    step = jax.jit(step, in_shardings=(*state, batch), out_shardings=(*state, split(None)))
    return step.lower(*shapes).compile()


def report(what: str, compiled: Any, remarks: str = "") -> None:
    sent, peak = bytes_sent(compiled) / 1e6, peak_of(compiled) / 1e6
    print(f"{what:32} sends {sent:6.2f} MB and takes {peak:6.1f} MB{remarks}")


def race(name: str, mesh: Mesh) -> None:
    training = MODELS[name]
    rivals = {
        style: by_hand(training, mesh, style)
        for style in ("data parallel", "FSDP", "FSDP by shard_map", "tensor parallel")
    }
    for style, compiled in rivals.items():
        report(f"{name}, {style}", compiled)
    arguments = jax.jit(training.begin)()
    plain = jax.tree.leaves(jax.jit(training.step)(*arguments))
    peaks = [peak_of(compiled) for compiled in rivals.values()]
    # The memory bounds: the smallest rival's peak, and halfway from there to the largest's.
    for bound in min(peaks), (min(peaks) + max(peaks)) // 2:
        what = f"{name}, planned for {bound / 1e6:.1f} MB"
        try:
            planned = ringlet.jax.plan(training.step, mesh, *arguments, memory_bytes=bound)
        except ringlet.InvalidArgument as error:
            print(f"{what}: {error}")
            continue
        compiled = planned.lower().compile()
        results = zip(jax.tree.leaves(planned(*arguments)), plain, strict=True)
        most = max(np.abs(np.asarray(a) - np.asarray(b)).max() for a, b in results)
        excess = planned.memory_bytes / peak_of(compiled) - 1
        report(what, compiled, f"; predicted {excess:+.0%}; results differ by {most:.0e}")


def time_llama(scans: bool) -> None:
    training = Training(Llama(scans), tokens(64, 2048))
    shapes = jax.eval_shape(training.begin)
    start = time.monotonic()
    mesh = AbstractMesh((8, 8), ("data", "model"))
    planned = ringlet.jax.plan(
        training.step, mesh, *shapes, memory_bytes=16e9, donate_argnums=(0, 1)
    )
    seconds, form = time.monotonic() - start, "scanned" if scans else "unrolled"
    print(f"Llama-3 8B, {form}: traced and planned in {seconds:.1f} s")
    print(*planned.table.splitlines()[-2:], sep="\n")


if __name__ == "__main__":
    everything = [*MODELS, "llama-scanned", "llama-unrolled"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=everything, help=", ".join(everything))
    jax.config.update("jax_num_cpu_devices", 8)
    for name in parser.parse_args().models:
        if name in MODELS:
            race(name, Mesh(np.reshape(jax.devices(), (2, 4)), ("x", "y")))
        else:
            time_llama(name == "llama-scanned")

"""Trains on Fashion-MNIST with several slices, each a JAX job. See docs/slices.md.

    mpirun -H a0,a1,b0,b1 python examples/jax_slices.py --slices 2

Each batch is divided among the slices present, so the model is the same if slices leave or return.
If their number does not divide the batch, the rows left over are dropped.
"""

import argparse
import gzip
import itertools
import os
import signal
import time
from pathlib import Path

import jax
import numpy as np
import optax
from jax.sharding import Mesh, NamedSharding, PartitionSpec

import ringlet
import ringlet.jax

BATCH = 240
WIDTHS = 784, 128, 10

optimizer = optax.sgd(0.05, momentum=0.9)


def read_options():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    add = parser.add_argument
    add("--slices", type=int, default=2, help="of the whole run")
    add("--devices", type=int, default=2, help="on each host, if they are CPUs")
    add("--steps", type=int, default=500)
    add("--codec", help="such as int8")
    add("--data", type=Path, default=Path("/usr/share/datasets/fashion-mnist"))
    add("--save", type=Path, help="a .npz file for the parameters")
    add("--reference", action="store_true", help="train in one process, without Ringlet")
    add("--door", metavar="HOST:PORT", help="where a slice that returns listens")
    add("--rejoin", type=int, metavar="INDEX", help="be that slice")
    add("--patience", type=int, help="steps without a slice, before the others wait for it")
    add("--crash", type=int, nargs=2, metavar=("INDEX", "STEP"), help="kill a slice on purpose")
    options = parser.parse_args()
    if not options.door and (options.rejoin, options.patience) != (None, None):
        parser.error("--rejoin and --patience need --door")
    if not options.data.is_dir():
        parser.error(f"{options.data} is missing; install dataset-fashion-mnist, or pass --data")
    return options


def read_data(folder, part):
    def read(name, header):
        content = gzip.decompress((folder / f"{part}-{name}-ubyte.gz").read_bytes())
        return np.frombuffer(content, np.uint8, offset=header)

    return read("images-idx3", 16).reshape(-1, WIDTHS[0]), read("labels-idx1", 8)


def first_parameters():
    random = np.random.default_rng(0)
    return [
        {"w": np.float32(random.normal(0, n**-0.5, (n, m))), "b": np.zeros(m, np.float32)}
        for n, m in itertools.pairwise(WIDTHS)
    ]


def batch_at(step, data, rank=0, size=1):
    rows = np.random.default_rng(step).integers(len(data[0]), size=(size, BATCH // size))[rank]
    return data[0][rows], data[1][rows]


def logits(params, images):
    hidden, last = params
    return jax.nn.tanh(images / 255 @ hidden["w"] + hidden["b"]) @ last["w"] + last["b"]


@jax.jit
@jax.grad
def gradient(params, images, labels):
    return optax.softmax_cross_entropy_with_integer_labels(logits(params, images), labels).mean()


@jax.jit
def update(params, state, grads):
    updates, state = optimizer.update(grads, state)
    return optax.apply_updates(params, updates), state


def train_alone(options, data):
    params = first_parameters()
    state = optimizer.init(params)
    for step in range(options.steps):
        params, state = update(params, state, gradient(params, *batch_at(step, data)))
    return params


def train_slices(options, data):
    """Returns the trained parameters on the first process, and None on the others."""
    jax.config.update("jax_num_cpu_devices", options.devices)
    returning = options.rejoin is not None
    slices = ringlet.jax.init(1 if returning else options.slices)
    if returning:
        slices = ringlet.jax.rejoin(options.door, options.rejoin)

    # A batch is split over the hosts, and a layer over each host's devices.
    mesh = Mesh(np.reshape(jax.devices(), (jax.process_count(), -1)), ("data", "model"))

    def place(array, *spec):
        sharding = NamedSharding(mesh, PartitionSpec(*spec))
        return jax.make_array_from_callback(array.shape, sharding, array.__getitem__)

    def is_first():
        return slices.rank == jax.process_index() == 0

    hidden, last = first_parameters()
    params = [
        {"w": place(hidden["w"], None, "model"), "b": place(hidden["b"], "model")},
        {"w": place(last["w"], "model"), "b": place(last["b"])},
    ]
    state, step, steps_without = optimizer.init(params), 0, 0
    averager, joined, has_news = None, None, returning
    while step < options.steps:
        if options.crash == [slices.index, step] and not returning:
            os.kill(os.getpid(), signal.SIGKILL)
        try:
            if options.door and slices.size < options.slices and joined is slices:
                slices = slices.admit(options.door)
                has_news = slices is not joined
                if not has_news and steps_without == options.patience:
                    time.sleep(0.1)
                    continue
            if joined is not slices:
                if averager:
                    averager.join(slices)
                else:
                    averager = ringlet.jax.Averager(slices, params, codec=options.codec)
                if has_news:
                    params, state, step = ringlet.jax.broadcast((params, state, step), slices)
                joined, has_news, step, steps_without = slices, False, int(step), 0
                if is_first():
                    print(f"step {step}: slices {slices.members}", flush=True)

            batch = [place(a, "data") for a in batch_at(step, data, slices.rank, slices.size)]
            grads = averager.average(gradient(params, *batch))
        except ringlet.PeerLost:
            slices = slices.shrink()
            continue
        params, state = update(params, state, grads)
        step, steps_without = step + 1, steps_without + 1

    whole = jax.jit(lambda tree: tree, out_shardings=NamedSharding(mesh, PartitionSpec()))(params)
    whole = jax.device_get(whole)
    return whole if is_first() else None


def main():
    options = read_options()
    train = train_alone if options.reference else train_slices
    if params := train(options, read_data(options.data, "train")):
        images, labels = read_data(options.data, "t10k")
        print(f"test accuracy {np.mean(logits(params, images).argmax(1) == labels):.2%}")
        if options.save:
            np.savez(options.save, *jax.tree.leaves(params))


if __name__ == "__main__":
    main()

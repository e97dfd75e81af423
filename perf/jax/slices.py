"""Times a pytree's way between two slices of one host each, and reports the host's memory.

    scripts/testnet --rate 1gbit --pin -- mpirun -H host0,host1 python perf/jax/slices.py diloco

The model is a stack of square f32 layers, sharded over the host's CPU devices.
"""

import argparse
import re
import statistics
import time
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

import ringlet.jax

WIDTH = 2000
# Each method's class, and how many copies of the model its state holds.
METHODS = {"local-sgd": (ringlet.jax.LocalSGD, 1), "diloco": (ringlet.jax.DiLoCo, 2)}


def megabytes(field):
    return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) * 1.024e-3


def make_model(options):
    sharding = NamedSharding(Mesh(jax.devices(), "model"), PartitionSpec(None, "model"))
    layer = jax.jit(
        lambda seed: jax.random.uniform(jax.random.key(seed), (WIDTH, WIDTH), float, -0.03, 0.03),
        out_shardings=sharding,
    )
    return [layer(seed).block_until_ready() for seed in range(options.layers)]


def time_rounds(slices, options, say):
    params = make_model(options)
    size = sum(leaf.nbytes for leaf in params) / 1e6
    move = jax.jit(lambda tree: [leaf + 1e-3 * slices.rank for leaf in tree], donate_argnums=0)
    params = jax.block_until_ready(move(params))
    Path("/proc/self/clear_refs").write_text("5")  # The peak starts anew.
    before = megabytes("VmRSS")

    if options.method == "average":
        exchange, copies = ringlet.jax.Averager(slices, params, donate=options.donate).average, 0
    else:
        kind, copies = METHODS[options.method]
        sync = kind(slices, 1, donate=options.donate)
        params, exchange = sync.init(params), sync.step
    times = []
    for _ in range(1 + options.rounds):
        params = jax.block_until_ready(move(params))
        slices.agree(True)
        start = time.perf_counter()
        params = jax.block_until_ready(exchange(params))
        slices.agree(True)
        times.append(time.perf_counter() - start)

    link, median = size * 8e-3 / options.gbit, statistics.median(times[1:])
    say(f"{size:.0f} MB in {median:.2f} s, {median / link - 1:.1%} over the link's {link:.2f} s")
    say(f"all rounds, the first with compiling: {' '.join(f'{t:.2f}' for t in times)}")
    more = megabytes("VmHWM") - before
    say(f"peak memory {more:.0f} MB over the model's, of which state {copies * size:.0f} MB")


def time_streaming(slices, options, say):
    def loss(params, x):
        for layer in params:
            x = x + jnp.tanh(x @ layer)
        return jnp.mean(x**2)

    def train(params, x):
        return jax.tree.map(lambda p, g: p - 1e-4 * g, params, jax.grad(loss)(params, x))

    train = jax.jit(train, donate_argnums=0)
    batch = np.random.default_rng(slices.rank).normal(size=(options.batch, WIDTH))
    sync = ringlet.jax.DiLoCo(slices, 100, fragments=5, overlap=10, donate=options.donate)
    params = sync.init(make_model(options))
    params = sync.synchronise(sync.step(train(params, batch)))  # A round to warm up.
    training, waiting = [], []
    for _ in range(20 + 100 * options.rounds):
        start = time.perf_counter()
        params = jax.block_until_ready(train(params, batch))
        trained = time.perf_counter()
        params = jax.block_until_ready(sync.step(params))
        training.append(trained - start)
        waiting.append(time.perf_counter() - trained)
    # From step 20 on, a fragment travels during the first half of every 20 steps.
    training, waiting = np.reshape(training[20:], (-1, 2, 10)), sum(waiting[20:])
    busy, quiet = 1e3 * training.mean((0, 2))
    say(
        f"slice {slices.index} waits {waiting / options.rounds:.2f} s a round, which is "
        f"{waiting / (waiting + training.sum()):.1%} of its time. A step takes {quiet:.0f} ms, "
        f"and {busy:.0f} ms while a fragment travels",
        every_slice=True,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("method", choices=["average", *METHODS, "streaming"])
    parser.add_argument("--layers", type=int, default=25, help="of 16 MB each")
    parser.add_argument("--devices", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--batch", type=int, default=8, help="in streaming")
    parser.add_argument("--gbit", type=float, default=1, help="the link's rate")
    parser.add_argument("--donate", action="store_true")
    options = parser.parse_args()
    jax.config.update("jax_num_cpu_devices", options.devices)
    slices = ringlet.jax.init(2)

    def say(line, every_slice=False):
        if every_slice or slices.rank == 0:
            print(line, flush=True)

    measure = time_streaming if options.method == "streaming" else time_rounds
    measure(slices, options, say)


if __name__ == "__main__":
    main()

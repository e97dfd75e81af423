"""Trains on Fashion-MNIST while slices come and go. See docs/preemptible.md.

Every host of every slice runs this, the first time and after any restart:

    export RINGLET_RENDEZVOUS=host0:29500,host1:29500,host2:29500
    until python examples/jax_team.py; do sleep 1; done

On a slice of several hosts, add --distributed.
"""

import argparse
import gzip
import itertools
import zlib
from pathlib import Path

import jax
import numpy as np
import optax
from jax.sharding import Mesh, NamedSharding, PartitionSpec

import ringlet.jax

LOCAL_STEPS = 50


def read_data(folder, part):
    def read(name, header):
        content = gzip.decompress((folder / f"{part}-{name}-ubyte.gz").read_bytes())
        return np.frombuffer(content, np.uint8, offset=header)

    return read("images-idx3", 16).reshape(-1, 784), read("labels-idx1", 8)


def place(array, *spec):
    sharding = NamedSharding(Mesh(jax.devices(), "model"), PartitionSpec(*spec))
    return jax.make_array_from_callback(array.shape, sharding, array.__getitem__)


def logits(params, images):
    hidden, last = params
    return jax.nn.relu(images / 255 @ hidden["w"] + hidden["b"]) @ last["w"] + last["b"]


@jax.jit
def train_step(params, state, images, labels):
    def loss(params):
        return optax.softmax_cross_entropy_with_integer_labels(
            logits(params, images), labels
        ).mean()

    updates, state = optimizer.update(jax.grad(loss)(params), state, params)
    return optax.apply_updates(params, updates), state


parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("--rounds", type=int, default=100)
parser.add_argument("--checkpoints", help="a folder, for when every slice is lost")
parser.add_argument("--distributed", action="store_true", help="call jax.distributed.initialize")
parser.add_argument("--data", type=Path, default=Path("/usr/share/datasets/fashion-mnist"))
options = parser.parse_args()
jax.config.update("jax_num_cpu_devices", 2)
if options.distributed:
    jax.distributed.initialize()
images, labels = read_data(options.data, "train")

random = np.random.default_rng(0)
first = [
    np.float32(random.normal(0, n**-0.5, (n, m))) for n, m in itertools.pairwise([784, 128, 10])
]
params = [
    {"w": place(first[0], None, "model"), "b": place(np.zeros(128, np.float32), "model")},
    {"w": place(first[1], "model"), "b": place(np.zeros(10, np.float32))},
]
optimizer = optax.adamw(optax.cosine_decay_schedule(0.001, options.rounds * LOCAL_STEPS))

team = ringlet.jax.join(round_deadline=2, checkpoints=options.checkpoints)
sync = ringlet.jax.DiLoCo(team, LOCAL_STEPS, codec="int8")
params, state = sync.init(params, state=optimizer.init(params))

random = np.random.default_rng([sync.rounds, *team.name.encode()])
while (before := sync.rounds) < options.rounds:
    rows = random.integers(len(images) // team.size, size=64) * team.size + team.rank
    params, state = train_step(params, state, images[rows], labels[rows])
    params, state = sync.step(params, state=state)
    if sync.rounds != before:
        digest = zlib.crc32(np.asarray(params[1]["b"]))
        print(f"round {sync.rounds}: {team.size} members, model {digest:08x}", flush=True)

images, labels = read_data(options.data, "t10k")
print(f"test accuracy {(jax.jit(logits)(params, images).argmax(1) == labels).mean():.2%}")

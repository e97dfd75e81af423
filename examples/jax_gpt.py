"""Trains a GPT-2-shaped model on a dictionary's text, while slices come and go.

Every host of every slice runs this, the first time and after any restart:

    export RINGLET_RENDEZVOUS=host0:29500,host1:29500,host2:29500
    until python examples/jax_gpt.py --checkpoints saved; do sleep 1; done

On a slice of several hosts, add --distributed. Parameters and batches are sharded over its devices.
For GPT-2's real size, pass --layers 12 --width 768 --context 1024. A token is a byte.
"""

import argparse
import gzip
import time

import jax
import matplotlib.pyplot as plt
import numpy as np
import optax
from flax import linen as nn
from jax.sharding import Mesh, NamedSharding, PartitionSpec

import ringlet.jax


class GPT(nn.Module):
    layers: int
    width: int

    @nn.compact
    def __call__(self, rows):
        """Returns the loss of predicting each byte from the bytes before it."""
        given, small = rows[:, :-1], nn.initializers.normal(0.02)
        tokens = nn.Embed(256, self.width, embedding_init=small)
        x = tokens(given) + self.param("places", small, (given.shape[1], self.width))
        for _ in range(self.layers):
            attend = nn.MultiHeadDotProductAttention(self.width // 64)
            x += attend(nn.LayerNorm()(x), mask=nn.make_causal_mask(given))
            x += nn.Dense(self.width)(nn.gelu(nn.Dense(4 * self.width)(nn.LayerNorm()(x))))
        logits = tokens.attend(nn.LayerNorm()(x))
        return optax.softmax_cross_entropy_with_integer_labels(logits, rows[:, 1:]).mean()


def sharding_of(array):
    """Splits the first axis over the devices if it divides evenly. Otherwise replicates."""
    divides = array.ndim and array.shape[0] % jax.device_count() == 0
    return NamedSharding(Mesh(jax.devices(), "slice"), PartitionSpec(*["slice"] * bool(divides)))


def place(rows):
    return jax.make_array_from_callback(rows.shape, sharding_of(rows), np.int32(rows).__getitem__)


def plot(history, path):
    seconds, megabytes, losses = zip(*history, strict=True)
    figure, axes = plt.subplots(1, 2, sharey=True, figsize=(9, 3.5), layout="constrained")
    for axis, spent, unit in zip(axes, (seconds, megabytes), ("seconds", "MB sent"), strict=True):
        axis.plot(spent, losses)
        axis.set_xlabel(unit)
    axes[0].set_ylabel("validation loss, nats a byte")
    figure.savefig(path)


parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
for name, default in {"layers": 2, "context": 64, "rounds": 50, "local-steps": 20}.items():
    parser.add_argument(f"--{name}", type=int, default=default)
parser.add_argument("--width", type=int, default=128, choices=range(64, 4097, 64), metavar="N")
parser.add_argument("--batch", type=int, default=16, help="of a slice")
parser.add_argument("--lr", type=float, default=0.001)
parser.add_argument("--codec", default="int8")
parser.add_argument("--distributed", action="store_true", help="call jax.distributed.initialize")
parser.add_argument("--checkpoints", help="a folder, for when every slice is lost")
parser.add_argument("--plot", default="loss.png")
parser.add_argument("--text", default="/usr/share/dictd/gcide.dict.dz", help="a gzip file")
options = parser.parse_args()
jax.config.update("jax_num_cpu_devices", 2)
if options.distributed:
    jax.distributed.initialize()

with gzip.open(options.text) as file:
    text = np.frombuffer(file.read(), np.uint8)
rows = np.lib.stride_tricks.sliding_window_view(text, options.context + 1)[:: options.context]
is_held_out = np.arange(len(rows)) % (len(rows) // 64) == 0
validation, trained_on = place(rows[is_held_out][:64]), np.flatnonzero(~is_held_out)

model = GPT(options.layers, options.width)
steps = options.rounds * options.local_steps
optimizer = optax.adamw(optax.cosine_decay_schedule(options.lr, steps))


def begin():
    params = model.init(jax.random.key(0), rows[:1])
    return params, optimizer.init(params)


def train_step(params, state, batch):
    updates, state = optimizer.update(jax.grad(model.apply)(params, batch), state, params)
    return optax.apply_updates(params, updates), state


shardings = jax.tree.map(sharding_of, jax.eval_shape(begin))
params, state = jax.jit(begin, out_shardings=shardings)()
train_step, evaluate = jax.jit(train_step, out_shardings=shardings), jax.jit(model.apply)

team = ringlet.jax.join(checkpoints=options.checkpoints)
# A short run from scratch needs less momentum than usual.
sync = ringlet.jax.DiLoCo(team, options.local_steps, codec=options.codec, outer_momentum=0.5)
params, state = sync.init(params, state=state)

random = np.random.default_rng([sync.rounds, *team.name.encode()])
start, history = time.monotonic(), []
while (before := sync.rounds) < options.rounds:
    batch = place(rows[random.choice(trained_on, options.batch)])
    params, state = train_step(params, state, batch)
    params, state = sync.step(params, state=state)
    if sync.rounds != before:
        loss = float(evaluate(params, validation))
        history.append((time.monotonic() - start, sync.statistics.bytes_sent / 1e6, loss))
        if jax.process_index() == 0:
            spent = "{:.0f} s, {:.1f} MB".format(*history[-1])
            progress = f"round {sync.rounds}: {team.size} members, model loss {loss:.4f}"
            print(f"{spent}, {progress}", flush=True)
if jax.process_index() == 0 and history:
    plot(history, options.plot)

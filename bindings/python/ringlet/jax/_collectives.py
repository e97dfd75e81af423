"""Collectives between slices inside jit and shard_map. They take pytrees, as those of jax.lax do.

They run in the program's order, since they share the effect of JAX's ordered callbacks. A gradient
is that of the sum of all slices' results.
"""

import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax._src.callback import _OrderedIOEffect as _ORDERED
from jax._src.core import abstract_token
from jax.experimental import io_callback
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir
from jax.sharding import AbstractMesh, AxisType, PartitionSpec, use_abstract_mesh

from ringlet._errors import InvalidArgument
from ringlet.jax._layout import Shape, Tree
from ringlet.jax._peers import TARGET, Peers
from ringlet.jax._slices import Slices

_TYPES = {"bool": "bool", "bfloat16": "bf16", "complex64": "c64", "complex128": "c128"} | {
    f"{kind}{bits}": f"{kind[0]}{bits}"
    for kind in ("int", "uint", "float")
    for bits in (8, 16, 32, 64)
}
_TRANSPOSES = {"all_gather": "reduce_scatter", "reduce_scatter": "all_gather"}
_NOBODY = -1


class _Call(NamedTuple):
    peers: Peers
    collective: str
    codec: str = ""
    op: str = "sum"
    destinations: tuple[int, ...] = ()

    def result_shape(self, shape: Shape) -> Shape:
        if self.collective == "all_gather":
            return (self.peers.size, *shape)
        return shape[1:] if self.collective == "reduce_scatter" else shape

    def block_shape(self, shape: Shape) -> Shape:
        """The shape of the block whose elements the core's `count` counts."""
        return shape[1:] if self.collective in ("reduce_scatter", "all_to_all") else shape


def psum(x: Tree, slices: Slices, *, codec: str | None = None) -> Tree:
    """Sums a pytree over the slices. Booleans are counted, as in jax.lax.

    Like the other collectives here, it works inside jit, and runs in the program's order, also in
    the backward pass. A gradient is that of the sum of all slices' results. A codec gets no error
    feedback.

    Inside shard_map, which must cover all axes of its mesh, each device exchanges its block with
    the device at the same place in the other slices. Outside it, each device takes an equal part.
    """
    x = jax.tree.map(lambda leaf: jnp.int32(leaf) if jnp.result_type(leaf) == bool else leaf, x)  # noqa: E721
    return _apply(x, _Call(slices._peers, "allreduce", codec or ""))


def pmean(x: Tree, slices: Slices, *, codec: str | None = None) -> Tree:
    """Averages a pytree over the slices, like psum. Integers become floats, as in jax.lax."""
    x = jax.tree.map(lambda leaf: jnp.asarray(leaf, jnp.result_type(leaf, float)), x)
    return _apply(x, _Call(slices._peers, "allreduce", codec or "", "avg"))


def pmax(x: Tree, slices: Slices) -> Tree:
    """The elementwise maximum over the slices. It has no gradient."""
    return _apply(x, _Call(slices._peers, "allreduce", op="max"))


def pmin(x: Tree, slices: Slices) -> Tree:
    """The elementwise minimum over the slices. It has no gradient."""
    return _apply(x, _Call(slices._peers, "allreduce", op="min"))


def all_gather(x: Tree, slices: Slices, *, codec: str | None = None) -> Tree:
    """Stacks the slices' arrays along a new first axis."""
    return _apply(x, _Call(slices._peers, "all_gather", codec or ""))


def psum_scatter(x: Tree, slices: Slices, *, codec: str | None = None) -> Tree:
    """The slice of rank r gets the sum of all slices' x[r]."""
    return _apply(x, _Call(slices._peers, "reduce_scatter", codec or ""))


def all_to_all(x: Tree, slices: Slices, *, codec: str | None = None) -> Tree:
    """Row s of rank r becomes row r of rank s."""
    return _apply(x, _Call(slices._peers, "all_to_all", codec or ""))


def ppermute(x: Tree, slices: Slices, perm: Sequence[tuple[int, int]]) -> Tree:
    """Sends `x` along `perm`'s pairs of ranks, (from, to). Slices that get nothing get zeros."""
    pairs, ranks = dict(perm), range(slices.size)
    if len(set(pairs.values())) != len(perm) or not {*pairs, *pairs.values()} <= set(ranks):
        raise InvalidArgument(f"ppermute: {perm} does not pair off ranks below {slices.size}")
    destinations = tuple(pairs.get(rank, _NOBODY) for rank in ranks)
    return _apply(x, _Call(slices._peers, "permute", destinations=destinations))


@functools.partial(jax.jit, static_argnums=1)
def _apply(tree: Tree, call: _Call) -> Tree:
    mesh = jax.sharding.get_abstract_mesh()
    if mesh.manual_axes and not mesh.are_all_axes_manual:
        raise InvalidArgument("between slices, shard_map must cover all axes of its mesh")
    # A codec's random choices follow from a communicator's calls so far, and a mesh's replicas must
    # make the same. So meshes of different sizes share no communicator.
    position = (mesh.size << 16) + lax.axis_index(mesh.axis_names) if mesh.manual_axes else 0
    position = jnp.asarray(position, np.uint32)
    return jax.tree.map(lambda x: _collective_p.bind(x, position, call=call), tree)


def _abstract_eval(x: Any, _position: Any, *, call: _Call) -> tuple[Any, set[Any]]:
    if x.dtype.name not in _TYPES:
        raise InvalidArgument(f"{call.collective} does not take {x.dtype}")
    if call.collective in ("reduce_scatter", "all_to_all") and x.shape[:1] != (call.peers.size,):
        raise InvalidArgument(
            f"{call.collective} needs a row for each of {call.peers.size} slices, "
            f"but the array is {list(x.shape)}"
        )
    shape, spec = call.result_shape(x.shape), tuple(x.sharding.spec)
    spec = (None, *spec)[len(x.shape) + 1 - len(shape) :]
    sharding = x.sharding.update(spec=PartitionSpec(*spec))
    return x.update(shape=shape, sharding=sharding, weak_type=False), {_ORDERED}


def _jvp(primals: Any, tangents: Any, *, call: _Call) -> tuple[Any, Any]:
    if call.op in ("min", "max"):
        raise NotImplementedError(f"p{call.op} has no gradient; stop it with lax.stop_gradient")
    x, position = primals
    result = _collective_p.bind(x, position, call=call)
    return result, _collective_p.bind(tangents[0], position, call=call)


def _transpose(cotangent: Any, _x: Any, position: Any, *, call: _Call) -> list[Any]:
    sources = {to: rank for rank, to in enumerate(call.destinations)}
    back = call._replace(
        collective=_TRANSPOSES.get(call.collective, call.collective),
        destinations=tuple(sources.get(rank, _NOBODY) for rank in range(len(call.destinations))),
    )
    # Send even a zero cotangent, since another slice's may be nonzero.
    return [_collective_p.bind(ad.instantiate_zeros(cotangent), position, call=back), None]


def _batch(arguments: Any, axes: Any, *, call: _Call) -> tuple[Any, int]:
    x, position = arguments
    result = _collective_p.bind(jnp.moveaxis(x, axes[0], -1), position, call=call)
    return result, result.ndim - 1


def _on_host(call: _Call, x: Any, position: Any) -> Any:
    x = np.asarray(x)
    out = np.empty(call.result_shape(x.shape), x.dtype)
    options: dict[str, Any] = {"codec": call.codec} if call.codec else {}
    if call.op != "sum":
        options["op"] = call.op
    if call.destinations:
        options["destinations"] = [None if to == _NOBODY else to for to in call.destinations]
    getattr(call.peers.at(int(position)), call.collective)(x, out=out, **options)
    return out


def _lower_to_callback(ctx: Any, x: Any, position: Any, *, call: _Call) -> Any:
    result = jax.ShapeDtypeStruct(ctx.avals_out[0].shape, ctx.avals_out[0].dtype)

    def through_host(x: jax.Array, position: jax.Array) -> Any:
        return io_callback(functools.partial(_on_host, call), result, x, position, ordered=True)

    return mlir.lower_fun(through_host, multiple_results=False)(ctx, x, position)


def _lower_to_shard_map(ctx: Any, x: Any, devices: int, call: _Call) -> Any:
    """Outside shard_map the sharding is not known yet, so each device takes an equal part."""
    array, result = ctx.avals_in[0], ctx.avals_out[0]
    block = call.block_shape(array.shape)
    size, rows = math.prod(block), array.shape[: array.ndim - len(block)]
    current = jax.sharding.get_abstract_mesh()  # JAX lowers with its axes, whatever we name.
    axes = dict(current.shape) or {"parts": devices}
    mesh = AbstractMesh(tuple(axes.values()), tuple(axes), (AxisType.Auto,) * len(axes))

    def in_parts(x: jax.Array) -> Any:
        flat = jnp.pad(x.reshape(*rows, size), [(0, 0)] * len(rows) + [(0, -size % devices)])
        before, after = (
            PartitionSpec(*[None] * (len(shape) - 1), mesh.axis_names)
            for shape in (flat.shape, call.result_shape(flat.shape))
        )
        run = jax.shard_map(lambda part: _apply(part, call), in_specs=before, out_specs=after)
        return run(flat)[..., :size].reshape(result.shape)  # type: ignore[no-untyped-call]

    with use_abstract_mesh(AbstractMesh((), ())), use_abstract_mesh(mesh):
        plain = ctx.replace(avals_in=[jax.core.ShapedArray(array.shape, array.dtype)])
        lowered = mlir.lower_fun(in_parts, multiple_results=False)(plain, x)
    ctx.set_tokens_out(plain.tokens_out)
    return lowered


def _has_handler(ctx: Any) -> bool:
    return tuple(ctx.platforms or ctx.module_context.platforms) == ("cpu",)


def _lower(ctx: Any, x: Any, position: Any, *, call: _Call) -> Any:
    context = ctx.module_context.axis_context
    if isinstance(context, mlir.ShardingContext) and context.num_devices > 1:
        return _lower_to_shard_map(ctx, x, context.num_devices, call)
    if not _has_handler(ctx):
        return _lower_to_callback(ctx, x, position, call=call)
    array, token = ctx.avals_in[0], abstract_token
    with_tokens = ctx.replace(avals_in=[token, *ctx.avals_in], avals_out=[token, *ctx.avals_out])
    after, result = jax.ffi.ffi_lowering(TARGET, has_side_effect=True)(
        with_tokens,
        ctx.tokens_in.get(_ORDERED),
        x,
        position,
        number=np.int64(call.peers.number()),
        collective=call.collective,
        count=np.int64(math.prod(call.block_shape(array.shape))),
        type=_TYPES[array.dtype.name],
        op=call.op,
        codec=call.codec,
        destinations=np.array(call.destinations, np.int32),
    )
    ctx.module_context.add_keepalive(call.peers)
    ctx.set_tokens_out(ctx.tokens_in.update_tokens(mlir.TokenSet({_ORDERED: after})))
    return [result]


_collective_p = Primitive("ringlet_collective")
_collective_p.def_impl(
    jax.jit(
        lambda *arguments, call: _collective_p.bind(*arguments, call=call), static_argnames="call"
    )
)
_collective_p.def_effectful_abstract_eval(_abstract_eval)
ad.primitive_jvps[_collective_p] = _jvp
ad.primitive_transposes[_collective_p] = _transpose
batching.primitive_batchers[_collective_p] = _batch
# On a TPU each callback has a channel of its own.
mlir.register_lowering(_collective_p, _lower, cacheable=False)

"""Gives each process group a private prefix in torch's store."""

import time
import uuid

import torch.distributed as dist


def unused_part(store: dist.Store, rank: int, size: int) -> dist.Store:
    """Collective. Gives all ranks the same view of the store, under a prefix never used before.

    A store outlives destroy_process_group and torchrun's restarts, and group names repeat. So any
    key with a fixed name may be left from an earlier group, even from one that was half made.
    """
    fresh = f"ringlet/{uuid.uuid4().hex}"
    if rank == 0:
        _hand_out(store, fresh, size)
        return dist.PrefixStore(fresh, store)
    store.set(f"ringlet/reply-to/{rank}", fresh)
    prefix = store.get(fresh).decode()
    store.set(f"{prefix}/taken/{rank}", "1")
    return dist.PrefixStore(prefix, store)


def _hand_out(store: dist.Store, prefix: str, size: int) -> None:
    """Replies again until each rank has the prefix, since a reply may go to a stale address."""
    limit = store.timeout  # type: ignore[attr-defined]
    start = time.monotonic()
    waiting = list(range(1, size))
    while waiting:
        waited = time.monotonic() - start
        if 0 < limit.total_seconds() < waited:
            raise dist.DistStoreError(f"ranks {waiting} did not join within {limit}")
        for rank in waiting:
            if store.check([f"ringlet/reply-to/{rank}"]):
                store.set(store.get(f"ringlet/reply-to/{rank}").decode(), prefix)
        time.sleep(min(0.001 + waited / 10, 0.1))
        waiting = [rank for rank in waiting if not store.check([f"{prefix}/taken/{rank}"])]

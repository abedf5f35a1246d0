"""Every use of a JAX interface that may change without notice, and what takes its place once it has.

Each is imported where it is used, so losing one costs speed or convenience, and never the import.
"""

import contextlib
import functools
import importlib
import os
from collections.abc import Callable
from typing import Any

import jax

_CHANGED = (ImportError, AttributeError, TypeError)  # moved, renamed, or given other arguments


@functools.cache
def cpu_core(index: int) -> Any:
    """A CPU device with one thread of its own, or else one of JAX's.

    JAX's own CPU devices share a pool of threads, which lose time handing small kernels back and forth.
    """
    before = os.environ.get("PJRT_NPROC")
    os.environ["PJRT_NPROC"] = "1"
    try:
        from jaxlib.xla_client import make_cpu_client

        client: Any = make_cpu_client(num_devices=1)
        return client.devices()[0]
    except _CHANGED:
        pass
    finally:
        del os.environ["PJRT_NPROC"]
        os.environ.update({} if before is None else {"PJRT_NPROC": before})
    return jax.local_devices()[index % jax.local_device_count()]


def threefry_with(split: Callable, fold_in: Callable, bits_32: Callable) -> Any:
    """JAX's Threefry generator with these functions in place of its own, or else as it is."""
    try:
        from jax.extend.random import define_prng_impl, threefry_prng_impl

        other_bits = threefry_prng_impl.random_bits

        def random_bits(key: jax.Array, width: int, shape: tuple[int, ...]) -> jax.Array:
            return bits_32(key, shape) if width == 32 else other_bits(key, width, shape)

        return define_prng_impl(
            key_shape=(2,),
            seed=threefry_prng_impl.seed,
            split=split,
            random_bits=random_bits,
            fold_in=fold_in,
            name="threefry_unrolled",
            tag="fryu",
        )
    except _CHANGED:
        return "threefry2x32"


def without_dead_code(jaxpr: Any) -> Any:
    """The equations that the outputs need, or else all, which overstates the memory that they take."""
    with contextlib.suppress(*_CHANGED):
        from jax.interpreters.partial_eval import dce_jaxpr

        return dce_jaxpr(jaxpr, [True] * len(jaxpr.outvars))[0]
    return jaxpr


def enable_x64(on: bool) -> contextlib.AbstractContextManager:
    """JAX 0.7, which Colab has, knows this only as an experiment."""
    home: Any = jax if hasattr(jax, "enable_x64") else importlib.import_module("jax.experimental")
    return home.enable_x64(on)


def place_in_cluster(
    coordinator: str | None, n_processes: int | None, process_id: int | None, patience: int
) -> tuple[str | None, int | None, int | None]:
    """The three, with any None read from SLURM, Open MPI, Kubernetes or the TPU runtime if JAX can."""
    with contextlib.suppress(*_CHANGED):
        from jax._src.clusters import ClusterEnv

        detect = ClusterEnv.auto_detect_unset_distributed_params
        return detect(coordinator, n_processes, process_id, None, None, patience)[:3]
    return coordinator, n_processes, process_id

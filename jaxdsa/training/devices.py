"""The machine: its devices, their memory and the compilation cache."""

import contextlib
import math
import os
from pathlib import Path

import jax
import platformdirs
import psutil

# Unrolled, the short loops over agents and channels are no longer vectorised.
_KEEP_LOOPS = "--xla_backend_extra_options=xla_cpu_disable_loop_unrolling"
_ROOT = Path("/")
_CGROUP = Path("/sys/fs/cgroup")
# The device file by which each kind of accelerator shows itself, and the extra that uses it.
_ACCELERATORS = {"/dev/nvidiactl": ("an NVIDIA GPU", "cuda"), "/dev/accel0": ("a TPU", "tpu")}


def setup() -> None:
    """Make a device of each CPU core, tune the compiler and cache its work. The user's choices stay."""
    flags = os.environ.get("XLA_FLAGS", "")
    if "xla_backend_extra_options" not in flags:
        os.environ["XLA_FLAGS"] = f"{flags} {_KEEP_LOOPS}".strip()
    if jax.config.jax_num_cpu_devices < 0 and "device_count" not in flags:  # type: ignore[attr-defined]
        with contextlib.suppress(RuntimeError):  # JAX has started, so its devices and flags are fixed
            jax.config.update("jax_num_cpu_devices", cores())
    if jax.config.jax_compilation_cache_dir is None:  # type: ignore[attr-defined]
        folder = platformdirs.user_cache_path("jaxdsa")
        with contextlib.suppress(OSError):  # only the output folder has to be writable
            folder.mkdir(parents=True, exist_ok=True)
        if os.access(folder, os.W_OK):
            jax.config.update("jax_compilation_cache_dir", str(folder))
            jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.1)


def _container_limit(name: str) -> list[int]:
    """The numbers in a cgroup file; none if there is no limit."""
    with contextlib.suppress(OSError, ValueError):
        return [int(word) for word in (_CGROUP / name).read_text().split()]
    return []


def cores() -> int:
    """The cores that this process may use."""
    count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    quota = _container_limit("cpu.max")
    return min(count, math.ceil(quota[0] / quota[1])) if quota else count


def gpus_in_view() -> tuple[str | None, list[str]]:
    """Processes on one machine that get the same answer see the same GPUs. SLURM limits either part."""
    files = sorted(path.name for path in (_ROOT / "dev").glob("nvidia[0-9]*") if os.access(path, os.R_OK))
    return os.environ.get("CUDA_VISIBLE_DEVICES"), files


def share_gpus(place: int, n_sharing: int) -> None:
    """Keep to an equal share of the GPUs that several processes see. It holds if JAX has not started."""
    listed, files = gpus_in_view()
    gpus = [str(number) for number in range(len(files))] if listed is None else listed.split(",")
    if 1 < n_sharing <= len(gpus):
        each = len(gpus) // n_sharing
        os.environ["CUDA_VISIBLE_DEVICES"] = ",".join(gpus[place * each : (place + 1) * each])


def on_cpu() -> bool:
    return jax.default_backend() == "cpu"


def host_memory() -> int:
    """The total, not what is free now, so that the same command chooses the same blocks."""
    return min([psutil.virtual_memory().total, *_container_limit("memory.max")])


def device_memory() -> int:
    """The memory of one accelerator, or that which all CPU devices share."""
    return (jax.local_devices()[0].memory_stats() or {}).get("bytes_limit") or host_memory()


def unused_accelerator() -> str | None:
    """Advice for a machine that has an accelerator and trains on its CPU."""
    for path, (name, extra) in _ACCELERATORS.items():
        if on_cpu() and os.path.exists(path):
            return (
                f"This machine has {name}, but JAX is using the CPU. To use it, run "
                f'`pip install ".[{extra}]"` in the jaxdsa folder, and leave JAX_PLATFORMS unset.'
            )
    return None

"""The machine: its devices, their memory and the compilation cache."""

import contextlib
import glob
import os

import jax
import platformdirs
import psutil

from jaxdsa import machine

# Each of XLA's flags, by the word in XLA_FLAGS which shows that the user has chosen otherwise.
_FLAGS = {
    # Unrolled, the short loops over agents and channels are no longer vectorised.
    "xla_backend_extra_options": "--xla_backend_extra_options=xla_cpu_disable_loop_unrolling",
    # A GPU would add in whatever order its threads end, in kernels that were picked by timing them.
    "deterministic_ops": "--xla_gpu_deterministic_ops=true",
    "xla_gpu_autotune_level": "--xla_gpu_autotune_level=0",
}
_GOOGLE = "0x1ae0"  # as a PCI vendor


def setup() -> None:
    """Make a device of each CPU core, tune the compiler and cache its work. The user's choices stay."""
    flags = os.environ.get("XLA_FLAGS", "")
    ours = [flag for word, flag in _FLAGS.items() if word not in flags]
    os.environ["XLA_FLAGS"] = " ".join([flags, *ours]).strip()
    if jax.config.jax_num_cpu_devices < 0 and "device_count" not in flags:  # type: ignore[attr-defined]
        with contextlib.suppress(RuntimeError):  # JAX has started, so its devices and flags are fixed
            jax.config.update("jax_num_cpu_devices", machine.cores())
    if jax.config.jax_compilation_cache_dir is None:  # type: ignore[attr-defined]
        folder = platformdirs.user_cache_path("jaxdsa")
        with contextlib.suppress(OSError):  # only the output folder has to be writable
            folder.mkdir(parents=True, exist_ok=True)
        if os.access(folder, os.W_OK):
            jax.config.update("jax_compilation_cache_dir", str(folder))
            jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.1)


def compiler_options() -> dict[str, bool | int]:
    """The flags that make a GPU repeat itself, for one program. XLA reads XLA_FLAGS only as JAX starts."""
    flags = os.environ.get("XLA_FLAGS", "").split() if jax.default_backend() == "gpu" else []
    options = {"xla_gpu_deterministic_ops": True, "xla_gpu_autotune_level": 0}
    return {name: value for name, value in options.items() if f"--{name}={value}".lower() in flags}


def gpus_in_view() -> tuple[str | None, list[str]]:
    """Processes on one machine that get the same answer see the same GPUs. SLURM limits either part."""
    files = sorted(
        path.name for path in (machine.ROOT / "dev").glob("nvidia[0-9]*") if os.access(path, os.R_OK)
    )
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
    return min([psutil.virtual_memory().total, *machine.container_limit("memory.max")])


def device_memory() -> int:
    """The memory of one accelerator, or that which all CPU devices share."""
    return (jax.local_devices()[0].memory_stats() or {}).get("bytes_limit") or host_memory()


def unused_accelerator() -> str | None:
    """Advice for a machine that has an accelerator and trains on its CPU."""
    for shows, name, extra in ((_has_nvidia_gpu, "an NVIDIA GPU", "cuda"), (has_tpu, "a TPU", "tpu")):
        if on_cpu() and shows():
            return (
                f"This machine has {name}, but JAX is using the CPU. To use it, run "
                f'`pip install ".[{extra}]"` in the jaxdsa folder, and leave JAX_PLATFORMS unset.'
            )
    return None


def _exists(pattern: str) -> bool:
    return bool(glob.glob(pattern, root_dir=machine.ROOT))


def _has_nvidia_gpu() -> bool:
    # WSL 2 shows any maker's GPU as /dev/dxg. Its libraries, if they are in view, tell whose it is.
    another_makers = _exists("usr/lib/wsl/lib/libd3d12*") and not _exists("usr/lib/wsl/lib/libcuda*")
    return _exists("dev/nvidiactl") or (_exists("dev/dxg") and not another_makers)


def has_tpu() -> bool:
    # From v5 on a TPU is a VFIO group, but so is any card that is set aside for a virtual machine.
    files = glob.glob("sys/bus/pci/drivers/vfio-pci/*/vendor", root_dir=machine.ROOT)
    vendors = {(machine.ROOT / file).read_text().strip() for file in files}
    return _exists("dev/accel0") or (_exists("dev/vfio/[0-9]*") and (not vendors or _GOOGLE in vendors))

import os
import subprocess
import sys

import jax
import pytest

from jaxdsa.compute import devices
from jaxdsa.machine import cores


def after(code, tmp_path, **variables):
    script = f"import jax, jaxdsa; {code}; print(jax.device_count(), jax.config.jax_compilation_cache_dir)"
    env = {name: value for name, value in os.environ.items() if not name.startswith("JAX_")}
    env |= {"JAX_PLATFORMS": "cpu", "XDG_CACHE_HOME": str(tmp_path), **variables}
    count, cache = subprocess.check_output([sys.executable, "-c", script], env=env, text=True).split(" ", 1)
    return int(count), cache.strip()


def test_setup_makes_a_device_of_each_core_unless_jax_has_started_or_the_user_has_chosen(tmp_path):
    count, cache = after("jaxdsa.setup(); jaxdsa.setup()", tmp_path)
    assert count == cores() and cache.endswith("jaxdsa")
    assert after("jax.devices(); jaxdsa.setup()", tmp_path)[0] == 1
    chosen = {"JAX_NUM_CPU_DEVICES": "5", "JAX_COMPILATION_CACHE_DIR": "mine"}
    assert after("jaxdsa.setup()", tmp_path, **chosen) == (5, "mine")


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """Writes files into a made-up root folder."""
    monkeypatch.setattr("jaxdsa.machine.ROOT", tmp_path)

    def add(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)

    return add


def test_the_limits_of_a_container_count(machine):
    machine({"sys/fs/cgroup/cpu.max": "50000 100000\n", "sys/fs/cgroup/memory.max": "1000000\n"})
    assert (cores(), devices.host_memory()) == (1, 1_000_000)
    machine({"sys/fs/cgroup/memory.max": "max\n"})
    assert devices.host_memory() > 1_000_000


WSL = {"dev/dxg": "", "usr/lib/wsl/lib/libd3d12.so": ""}
VENDOR = "sys/bus/pci/drivers/vfio-pci/0000:00:04.0/vendor"


@pytest.mark.parametrize(
    ("files", "extra"),
    [
        ({}, None),
        ({"dev/nvidiactl": ""}, "cuda"),
        ({"dev/dxg": ""}, "cuda"),
        (WSL | {"usr/lib/wsl/lib/libcuda.so.1": ""}, "cuda"),
        (WSL, None),
        ({"dev/accel0": ""}, "tpu"),
        ({"dev/vfio/0": ""}, "tpu"),
        ({"dev/vfio/0": "", VENDOR: "0x1ae0\n"}, "tpu"),
        ({"dev/vfio/0": "", VENDOR: "0x8086\n"}, None),
        ({"dev/vfio/vfio": ""}, None),  # many a machine without any such device has this
    ],
)
def test_an_unused_accelerator_is_pointed_out(machine, monkeypatch, files, extra):
    machine(files)
    monkeypatch.setattr(devices, "on_cpu", lambda: True)
    advice = devices.unused_accelerator()
    assert f"[{extra}]" in advice if extra else advice is None
    monkeypatch.setattr(devices, "on_cpu", lambda: False)
    assert devices.unused_accelerator() is None


@pytest.mark.parametrize(
    ("listed", "place", "n_sharing", "share"),
    [
        ("0,1,2,3", 0, 1, "0,1,2,3"),  # a task a node
        ("0,1,2,3", 2, 4, "2"),  # a task a GPU
        ("0,1,2,3", 2, 3, "2"),  # hosts must have as many devices each
        ("0", 3, 4, "0"),  # SLURM has given each task its own, as number 0
        (None, 1, 2, "2,3"),
        ("", 1, 2, ""),
    ],
)
def test_processes_share_the_gpus_that_they_all_see(machine, monkeypatch, listed, place, n_sharing, share):
    machine({f"dev/nvidia{name}": "" for name in (0, 1, 2, 3, "ctl")})
    monkeypatch.setattr(os, "environ", {} if listed is None else {"CUDA_VISIBLE_DEVICES": listed})
    devices.share_gpus(place, n_sharing)
    assert os.environ["CUDA_VISIBLE_DEVICES"] == share


@pytest.mark.parametrize(
    ("chosen", "options"),
    [
        ("", {"xla_gpu_deterministic_ops": True, "xla_gpu_autotune_level": 0}),
        ("--xla_gpu_autotune_level=4", {"xla_gpu_deterministic_ops": True}),
        ("--xla_gpu_exclude_nondeterministic_ops=false", {"xla_gpu_autotune_level": 0}),
        ("--xla_gpu_deterministic_ops=false --xla_gpu_autotune_level=4", {}),
    ],
)
def test_a_gpu_is_told_to_repeat_itself_unless_the_user_has_chosen(tmp_path, monkeypatch, chosen, options):
    # In a new process, since XLA aborts as it starts if it does not know a flag.
    script = "import os, jax, jaxdsa; jaxdsa.setup(); jaxdsa.setup(); jax.devices()"
    script += "; print(os.environ['XLA_FLAGS'])"
    env = os.environ | {"XLA_FLAGS": chosen, "XDG_CACHE_HOME": str(tmp_path)}
    flags = subprocess.check_output([sys.executable, "-c", script], env=env, text=True)
    assert flags.startswith(chosen) and flags.count("deterministic_ops") == flags.count("autotune") == 1

    monkeypatch.setattr(os, "environ", {"XLA_FLAGS": flags})
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    assert devices.compiler_options() == options
    monkeypatch.undo()
    assert jax.jit(lambda x: x + 1).lower(1).compile(options)(1) == 2

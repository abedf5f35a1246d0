import os
import subprocess
import sys

import pytest

from jaxdsa.training import devices


def after(code, tmp_path, **variables):
    script = f"import jax, jaxdsa; {code}; print(jax.device_count(), jax.config.jax_compilation_cache_dir)"
    env = {name: value for name, value in os.environ.items() if not name.startswith("JAX_")}
    env |= {"JAX_PLATFORMS": "cpu", "XDG_CACHE_HOME": str(tmp_path), **variables}
    count, cache = subprocess.check_output([sys.executable, "-c", script], env=env, text=True).split(" ", 1)
    return int(count), cache.strip()


def test_setup_makes_a_device_of_each_core_unless_jax_has_started_or_the_user_has_chosen(tmp_path):
    count, cache = after("jaxdsa.setup(); jaxdsa.setup()", tmp_path)
    assert count == devices.cores() and cache.endswith("jaxdsa")
    assert after("jax.devices(); jaxdsa.setup()", tmp_path)[0] == 1
    chosen = {"JAX_NUM_CPU_DEVICES": "5", "JAX_COMPILATION_CACHE_DIR": "mine"}
    assert after("jaxdsa.setup()", tmp_path, **chosen) == (5, "mine")


def test_the_limits_of_a_container_count(tmp_path, monkeypatch):
    monkeypatch.setattr(devices, "_CGROUP", tmp_path)
    (tmp_path / "cpu.max").write_text("50000 100000\n")
    (tmp_path / "memory.max").write_text("1000000\n")
    assert (devices.cores(), devices.host_memory()) == (1, 1_000_000)
    (tmp_path / "memory.max").write_text("max\n")
    assert devices.host_memory() > 1_000_000


@pytest.mark.parametrize("on_cpu", [True, False])
def test_an_unused_gpu_is_pointed_out(tmp_path, monkeypatch, on_cpu):
    monkeypatch.setattr(devices, "_ACCELERATORS", {str(tmp_path / "gpu"): ("a GPU", "cuda")})
    monkeypatch.setattr(devices, "on_cpu", lambda: on_cpu)
    assert devices.unused_accelerator() is None
    (tmp_path / "gpu").touch()
    assert ("[cuda]" in (devices.unused_accelerator() or "")) == on_cpu

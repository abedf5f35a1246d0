"""Tests run tiny programs, so they trade the compiler's optimisations for its speed."""

import gc
import os
import sys
from importlib.metadata import version
from pathlib import Path

import pytest

QUICK_COMPILE = {"xla_backend_optimization_level": 0, "xla_cpu_parallel_codegen_split_count": 1}
if tuple(map(int, version("jaxlib").split(".")[:2])) < (0, 11):
    QUICK_COMPILE["xla_cpu_use_fusion_emitters"] = False  # halves the time again; later versions lack it
os.environ.setdefault(
    "XLA_FLAGS", " ".join(f"--{flag}={value}".lower() for flag, value in QUICK_COMPILE.items())
)
gc.set_threshold(200_000)  # tracing makes many objects and little garbage

_MAPPINGS = Path("/proc/self/maps")


@pytest.fixture(autouse=True)
def room_for_programs():
    """A compiled program takes about 1,000 memory mappings. Past Linux's 65,530, XLA crashes."""
    if "jax" in sys.modules and _MAPPINGS.exists() and _MAPPINGS.read_bytes().count(b"\n") > 40_000:
        sys.modules["jax"].clear_caches()
        gc.collect()

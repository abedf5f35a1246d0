"""Tests run tiny programs, so they trade the compiler's optimisations for its speed."""

import gc
import os

os.environ.setdefault(
    "XLA_FLAGS", "--xla_backend_optimization_level=0 --xla_cpu_parallel_codegen_split_count=1"
)
gc.set_threshold(200_000)  # tracing makes many objects and little garbage

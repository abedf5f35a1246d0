"""How time and memory grow, and what large jobs cost, measured as users run them.

python benchmarks/scale.py      # about ten minutes; writes benchmarks/results/scale-DEVICE.json
"""

import json
import os
import sys
import tempfile
import time
from typing import Any
from unittest import mock

from record import in_new_process, save

BEGAN = time.perf_counter()


class Enough(BaseException):
    """Ends an experiment once the moment of interest has come."""


def experiment(until: str, *arguments: str) -> dict[str, Any]:
    """`jaxdsa.run` until its "end", its first "advance" or the "finish" of its first block."""
    from cell import peak_mib

    import jaxdsa
    from jaxdsa.compute.engine import Engine

    original = getattr(Engine, until, None)

    def then_stop(*arguments: Any) -> None:
        original(*arguments)
        raise Enough

    figures = {}
    with tempfile.TemporaryDirectory() as out, mock.patch.object(Engine, until, then_stop, create=True):
        try:
            results = jaxdsa.run(*arguments, out=out, quiet=True)
            meta = json.loads((results.directory / "meta.json").read_bytes())
            figures = {name: round(value, 2) for name, value in meta.items() if name.endswith("_seconds")}
            figures["eval_throughput"] = round(results.runs["eval_throughput"].mean(), 3)
        except Enough:
            pass
        return {"wall_seconds": round(time.perf_counter() - BEGAN, 1), **figures, **peak_mib()}


def one_call(name: str, n_keys: str, steps: str, *settings: str) -> dict[str, Any]:
    """`jit(vmap(train))` with no set-up, as in a notebook."""
    import jax
    from cell import make_job, peak_mib

    import jaxdsa

    job, keys = make_job(name, list(settings)), jax.random.split(jax.random.key(0), int(n_keys))
    train = jax.vmap(lambda key: jaxdsa.train(key, job.env, job.method, int(steps)))
    compiled = jax.jit(train).lower(keys).compile()
    began = time.perf_counter()
    result = jax.block_until_ready(compiled(keys))
    memory = compiled.memory_analysis()
    return {
        "run_seconds": round(time.perf_counter() - began, 1),
        "eval_throughput": round(float(result.evaluation["throughput"].mean()), 3),
        "buffers_mib": round((memory.temp_size_in_bytes + memory.output_size_in_bytes) / 2**20, 1),
        **peak_mib(),
    }


CASES = {
    "first step, cold": "experiment advance method=mappo n_seeds=8",
    "first step, cached": "experiment advance method=mappo n_seeds=8",
    "first step of qmix, cold": "experiment advance method=qmix preset=paper n_seeds=8",
    "first step of qmix, cached": "experiment advance method=qmix preset=paper n_seeds=8",
    "base": "experiment end method=vdn n_seeds=32 steps=24000",
    "ten times the runs": "experiment end method=vdn n_seeds=320 steps=24000",
    "ten times the steps": "experiment end method=vdn n_seeds=32 steps=240000",
    "1,024 mappo seeds": "experiment end method=mappo n_seeds=1024",
    "first block of 4,096 qmix seeds": "experiment finish method=qmix preset=paper n_seeds=4096",
    "mappo over 2,048 keys": "one_call mappo 2048 1200",
    "qdn over 2,048 keys": "one_call qdn 2048 1200",
    # The budget fills replay; the late warm-up spares all but one of the dear updates.
    "qmix over 16 keys": "one_call qmix 16 20040 preset=paper warmup=20000",
    "qmix over 80 keys": "one_call qmix 80 20040 preset=paper warmup=20000",
}


def main() -> None:
    with tempfile.TemporaryDirectory() as cache:
        env = {**os.environ, "JAX_COMPILATION_CACHE_DIR": cache}
        cases = {name: in_new_process("scale.py", *case.split(), env=env) for name, case in CASES.items()}
    save("scale", {name: {"case": CASES[name], **figures} for name, figures in cases.items()})


if __name__ == "__main__":
    if len(sys.argv) == 1:
        main()
    else:
        print(json.dumps({"experiment": experiment, "one_call": one_call}[sys.argv[1]](*sys.argv[2:])))

"""Time one method at one size, in this process, and print the figures as JSON.

python benchmarks/cell.py METHOD RUNS [key=value ...]      # env.n_agents=50 preset=paper hidden=64
"""

import json
import math
import resource
import sys
import tempfile
import time
from typing import Any

import jax
import yaml
from jax.extend.core import Jaxpr, jaxprs_in_params
from jax.interpreters.partial_eval import dce_jaxpr

import jaxdsa
from jaxdsa.compute.blocks import choose_layout
from jaxdsa.compute.engine import Engine
from jaxdsa.compute.job import Job

STEPS = 1_200_000  # a budget that no cell uses up, so replay has its full size
AIM_SECONDS, LIMIT_SECONDS = 3.0, 30.0


def make_job(name: str, arguments: list[str], steps: int = STEPS) -> Job:
    settings = {key: yaml.safe_load(value) for key, value in (word.split("=") for word in arguments)}
    env_settings = {key[4:]: settings.pop(key) for key in list(settings) if key.startswith("env.")}
    env = jaxdsa.make_env("dsa", **env_settings)
    points = settings.pop("eval_points", 0)
    return Job(env, jaxdsa.make_method(name, env, **settings), steps, eval_points=points)


def peak_mib() -> dict[str, int]:
    on_host = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (
        2**20 if sys.platform == "darwin" else 2**10
    )
    on_device = (jax.local_devices()[0].memory_stats() or {}).get("peak_bytes_in_use", 0) / 2**20
    return {"peak_mib": round(on_host), "device_peak_mib": round(on_device)}


def flop_per_step(job: Job) -> float:
    """Of the matrix products alone."""

    def count(jaxpr: Jaxpr) -> int:
        total = 0
        for eqn in jaxpr.eqns:
            if eqn.primitive.name == "dot_general":
                summed = [eqn.invars[0].aval.shape[axis] for axis in eqn.params["dimension_numbers"][0][0]]
                total += 2 * math.prod([*summed, *eqn.outvars[0].aval.shape])
            # The one loop of unknown length is that of a Q-learner's gradient steps.
            loops = getattr(job.method, "replay_ratio", 1) if eqn.primitive.name == "while" else 1
            total += eqn.params.get("length", loops) * sum(map(count, jaxprs_in_params(eqn.params)))
        return total

    block = jax.tree.map(lambda leaf: jax.ShapeDtypeStruct((1, *leaf.shape), leaf.dtype), job.blank_state())
    jaxpr = jax.make_jaxpr(jax.vmap(job.step))(block).jaxpr
    return count(dce_jaxpr(jaxpr, [True] * len(jaxpr.outvars))[0]) * job.n_updates / job.steps_taken


def measure(job: Job, n_runs: int) -> dict[str, Any]:
    """Every run takes the same number of updates, block after block. Starting a block is not timed."""
    layout = choose_layout(job, n_runs)
    engine = Engine(job, layout)
    blocks = [range(n_runs)[start : start + layout.width] for start in range(0, n_runs, layout.width)]

    def timed(seeds: range, count: int) -> float:
        state = jax.block_until_ready(engine.start([job] * len(seeds), seeds))
        began = time.perf_counter()
        engine.advance(state, count)
        return time.perf_counter() - began

    once = timed(blocks[0], 1)
    if once < 1:  # a first call is slow for reasons of its own
        trial = math.ceil(0.2 / timed(blocks[0], 1))
        once = timed(blocks[0], min(trial, job.n_updates)) / min(trial, job.n_updates)
    if once * len(blocks) > LIMIT_SECONDS:
        return {"not_run": f"one update of every run takes {once * len(blocks):,.0f} s"}
    count = min(math.ceil(AIM_SECONDS / once / len(blocks)), job.n_updates)
    seconds = sum(timed(seeds, count) for seeds in blocks)
    return {
        "steps_per_second": round(n_runs * count * job.steps_taken / job.n_updates / seconds),
        "compile_seconds": round(engine.compile_seconds, 1),
        "block": layout.width,
        "flop_per_step": round(flop_per_step(job)),
        **peak_mib(),
    }


if __name__ == "__main__":
    jaxdsa.setup()
    try:
        with tempfile.TemporaryDirectory() as empty_cache:
            jax.config.update("jax_compilation_cache_dir", empty_cache)
            print(json.dumps(measure(make_job(sys.argv[1], sys.argv[3:]), int(sys.argv[2]))))
    except jaxdsa.ConfigError as refusal:
        print(json.dumps({"not_run": str(refusal)}))

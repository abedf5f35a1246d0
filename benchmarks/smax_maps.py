"""Check that each of the QDN paper's methods takes real updates on each SMAX map. It compiles 60 programs.

python benchmarks/smax_maps.py [MAP ...]
"""

import os
import sys

os.environ.setdefault("XLA_FLAGS", "--xla_backend_optimization_level=0")  # the runs are tiny

import jax
import jax.numpy as jnp

import jaxdsa
from jaxdsa.envs.smax.maps import MAPS

METHODS = ("qdn", "vdn", "qmix", "qtran", "refil")
SMALL = {"n_envs": 2, "rollout_length": 8, "buffer": 200, "warmup": 16, "batch_size": 4}


def moved_share(env: jaxdsa.Env, method: jaxdsa.Method) -> float:
    """The share of the weight arrays, the mixer's included, that four updates change. NaN if any diverges."""
    first = jaxdsa.init(jax.random.key(0), env, method, 64)
    last = jax.lax.fori_loop(0, first.n_updates, lambda _, state: jaxdsa.step(state), first)
    pairs = zip(*(jax.tree.leaves(state.learner.online) for state in (first, last)), strict=True)
    return jnp.stack([jnp.sign(jnp.abs(after - before).sum()) for before, after in pairs]).mean()


if __name__ == "__main__":
    failed = False
    for name in sys.argv[1:] or MAPS:
        env = jaxdsa.make_env("smax", map=name)
        jaxdsa.check_env(env, episodes=2)  # under vmap
        shares = {m: float(jax.jit(moved_share)(env, jaxdsa.make_method(m, env, **SMALL))) for m in METHODS}
        print(name, shares, flush=True)
        failed |= any(share != 1 for share in shares.values())
        jax.clear_caches()
    sys.exit(failed)

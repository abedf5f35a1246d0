"""Every named learner, and the presets on every task."""

import re

import jax
import numpy as np
import pytest

import jaxdsa
from jaxdsa import make_env, make_method
from jaxdsa.methods import preset_used
from jaxdsa.methods.protocol import Clock
from jaxdsa.networks.moments import STATISTICS
from tests.probes import KEY, LEARNERS, Counter, method_with, quick

TASKS = {"dsa": make_env("dsa", n_agents=3, n_channels=4), "matrix": make_env("matrix", game="two_step")}
SMALL = {"hidden": 16, "mixer_hidden": 16, "batch_size": 8, "warmup": 0}
# Beyond `tuned` on dsa, one learner for each kind of network, mixer and critic that the preset changes.
PAIRINGS = [
    *((name, "dsa", "tuned") for name in LEARNERS),
    *(
        (name, "dsa", "paper")
        for name in ("idqn", "qmix", "qtran", "refil", "qdn", "ippo", "coma_full_joint")
    ),
    *((name, "matrix", "tuned") for name in ("qmix", "refil", "pqn", "ippo", "coma_full_joint")),
]


def unmoved(env, method):
    """The trainable arrays that the first updates leave alone. Inputs are 0 until they have moments."""

    def weights(state):
        return state.learner.online if hasattr(state.learner, "online") else state.learner.params

    @quick
    def first_update():
        count = 4 if method.normalize_inputs else 1
        state = jaxdsa.init(KEY, env, method, count * method.n_envs * method.rollout_length)
        return weights(state), weights(
            jax.lax.fori_loop(0, state.n_updates, lambda _, now: jaxdsa.step(now), state)
        )

    before, after = jax.device_get(first_update())
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(after))
    same = jax.tree.leaves_with_path(jax.tree.map(np.array_equal, before, after))
    paths = [jax.tree_util.keystr(path, simple=True, separator="/") for path, equal in same if equal]
    return [path for path in paths if STATISTICS not in path]


@pytest.mark.parametrize(("name", "task", "preset"), PAIRINGS)
def test_an_update_moves_every_weight(name, task, preset):
    sizes = {"n_envs": 8, "rollout_length": 4} if task == "matrix" or name == "pqn" else {}
    still = unmoved(TASKS[task], method_with(name, TASKS[task], preset, **SMALL, **sizes))
    if (name, task) == ("refil", "matrix"):
        # All entities are alike here, so attention has no choice for its queries and keys to affect.
        still = [path for path in still if not re.search(r"ttention(_0)?/Dense_[12]/kernel", path)]
    assert still == []


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        (
            "qplex",
            {
                "shared": False,
                "network": "gru",
                "agent_noise": 0.5,
                "window": 3,
                "burn_in": 2,
                "td_lambda": 0.5,
            },
        ),
        ("ippo", {"shared": False, "critic": "on_actor", "layers": 2, "head_layers": 1, "minibatches": 2}),
        ("mappo", {"reward": "own", "clip_values": False}),
    ],
)
def test_so_it_does_with_parts_that_no_preset_uses(name, settings):
    assert (
        unmoved(Counter(), method_with(name, Counter(), **SMALL, **settings, n_envs=2, rollout_length=8))
        == []
    )


@pytest.mark.parametrize("task", ["island", "smax"])
def test_every_learner_has_a_valid_tuned_preset_on_the_qdn_papers_tasks(task):
    env = make_env(task)
    for name in LEARNERS:
        assert preset_used(name, env, "tuned") == "tuned" and make_method(name, env).gamma > 0.9


@pytest.mark.parametrize(("name", "task"), [("qdn", "island"), ("refil", "smax")])
def test_an_update_moves_every_weight_on_the_qdn_papers_tasks(name, task):
    env = make_env(task, **{"map": "3s_vs_5z"} if task == "smax" else {})
    assert unmoved(env, make_method(name, env, n_envs=2, rollout_length=16, buffer=200, **SMALL)) == []


@pytest.mark.parametrize(("name", "factor", "decays"), [("vdn", 0.997, 997), ("vdn_boltzmann", 0.995, 459)])
def test_the_paper_presets_decay_by_the_papers_factors(name, factor, decays):
    exploration = make_method(name, TASKS["dsa"], "paper").exploration
    steps, floor = np.array([0, 200, decays, 24_000]), 0.05 if name == "vdn" else 0.1
    found = exploration.annealed(1.0, floor, Clock(steps, 24_000))
    np.testing.assert_allclose(found, np.maximum(factor**steps, floor), rtol=3e-3)

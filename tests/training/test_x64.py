import os
import subprocess
import sys

import jax
import numpy as np
import pandas as pd
import pytest

import jaxdsa
from jaxdsa.jax_internals import enable_x64
from jaxdsa.methods import METHODS
from tests.probes import KEY, Counter, quick

ENV = jaxdsa.make_env("dsa", n_agents=3, n_channels=4, shift_step=100, shift_p_on=0.1)


@pytest.mark.parametrize("name", METHODS)
def test_training_stays_in_32_bits_when_jax_is_set_to_64(name):
    method = jaxdsa.make_method(name, ENV)
    with enable_x64(True):
        result = jaxdsa.train.eval_shape(jax.random.key(0), ENV, method, 1_200)
    assert {leaf.dtype for leaf in jax.tree.leaves((result.policy.params, result.evaluation))} == {
        np.dtype("float32")
    }


class Dice(Counter):
    """Draws with JAX's default types, as a user's task would."""

    def step(self, key, state, actions):
        state, ts = super().step(key, state, actions)
        luck = jax.random.uniform(key) + jax.random.randint(key, (), 0, 6)
        return state, ts.replace(reward=ts.reward + luck.astype("float32"))


@pytest.mark.parametrize(
    ("env", "name", "settings"),
    [
        (Dice(), "mappo", {"rollout_length": 8, "minibatches": 2}),
        (jaxdsa.make_env("pass", size=5, horizon=6), "vdn", {"n_envs": 2, "warmup": 8, "hidden": 8}),
        (jaxdsa.make_env("smax", map="2s3z"), "random", {"rollout_length": 8}),
    ],
    ids=["own", "grid", "smax"],
)
def test_jaxs_options_change_no_score(env, name, settings):
    def scores():
        method, keys = jaxdsa.make_method(name, env, **settings), jax.random.split(KEY)
        result = quick(jax.vmap(lambda key: jaxdsa.train(key, env, method, 32, eval_episodes=2)))(keys)
        return jax.device_get((result.training, result.evaluation, result.policy))

    usual = scores()
    with enable_x64(True):
        jax.tree.map(np.testing.assert_array_equal, scores(), usual)


def test_the_command_line_scores_alike_under_jaxs_options(tmp_path):
    command = [
        sys.executable,
        "-m",
        "jaxdsa",
        "run",
        "method=musical_chairs",
        "steps=240",
        "n_seeds=2",
        "--out",
    ]
    options = {"JAX_ENABLE_X64": "1", "JAX_THREEFRY_PARTITIONABLE": "0", "JAX_DEFAULT_PRNG_IMPL": "rbg"}
    options["JAX_RANDOM_SEED_OFFSET"] = "1"
    subprocess.run([*command, tmp_path / "a"], env=os.environ | options, check=True, capture_output=True)
    usual = jaxdsa.run(*command[4:-1], out=tmp_path / "b", quiet=True).runs
    pd.testing.assert_frame_equal(jaxdsa.load(tmp_path / "a").runs, usual, rtol=1e-5)

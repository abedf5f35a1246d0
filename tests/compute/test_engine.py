import dataclasses
import subprocess
import sys

import jax
import numpy as np
import pytest

from jaxdsa import make_env, make_method, train
from jaxdsa.compute.blocks import Layout
from jaxdsa.compute.engine import Engine, evaluate_policies
from jaxdsa.compute.job import Job

ENV = make_env("dsa", n_agents=3, n_channels=2, episode_length=10)
JOB = Job(ENV, make_method("greedy", ENV, rollout_length=10), 80, eval_episodes=2)
JOBS = [JOB, dataclasses.replace(JOB, env=ENV.replace(p_on=0.1), method=JOB.method.replace(epsilon=0.5))]
SEEDS = [2**32 - 1, 7]


@pytest.fixture(scope="module")
def engine():
    return Engine(JOB, Layout(1, 2, in_turn=2))


def test_each_run_of_a_padded_block_is_the_pure_function_of_its_seed(engine):
    assert JOBS[0].shape() == JOBS[1].shape() != dataclasses.replace(JOB, steps=90).shape()
    block = engine.finish(engine.advance(engine.start(JOBS, SEEDS), JOB.n_updates))
    for row, (job, seed) in enumerate(zip(JOBS, SEEDS, strict=True)):
        alone = train(jax.random.key(seed), job.env, job.method, job.steps, job.eval_episodes)
        for found, expected in zip(jax.tree.leaves(block), jax.tree.leaves(alone), strict=True):
            np.testing.assert_allclose(found[row], expected, rtol=1e-5)
    scores = evaluate_policies(JOBS, SEEDS, jax.tree.map(lambda leaf: leaf[:2], block.policy)).scores
    np.testing.assert_allclose(scores["throughput"], block.evaluation["throughput"][:2], rtol=1e-5)


def test_chunks_and_a_visit_to_the_host_change_no_bit(engine):
    whole = dict(engine.to_host(engine.advance(engine.start(JOBS, SEEDS), 8)))
    saved = dict(engine.to_host(engine.advance(engine.start(JOBS, SEEDS), 3)))
    for _ in range(2):  # the saved arrays survive being advanced from
        resumed = engine.advance(engine.from_host(saved, [0, 1]), 5)
        jax.tree.map(np.testing.assert_array_equal, dict(engine.to_host(resumed)), whole)


def test_an_evaluation_cut_anywhere_gives_the_scores_and_the_picture_of_one_call(monkeypatch):
    job = dataclasses.replace(JOB, eval_episodes=70)

    def finished(pause):
        engine = Engine(job, Layout(1, 1))
        return engine.finish(engine.advance(engine.start([job], [3]), job.n_updates), pause)

    whole, pauses = finished(lambda: None), []
    monkeypatch.setattr("jaxdsa.compute.engine._SHORT_EPISODE", 3)
    monkeypatch.setattr("jaxdsa.compute.engine._CALL_SECONDS", 0)
    jax.tree.map(np.testing.assert_array_equal, finished(lambda: pauses.append(1)), whole)
    assert len(pauses) == 8 + 10 + 10 - 1


def test_runs_that_do_not_divide_among_three_cores_or_three_accelerators():
    script = """
import jax, numpy
jax.config.update("jax_num_cpu_devices", 3)
from jaxdsa.compute import device_group
from tests.compute.test_engine import JOB, Engine, Layout
def scores(layout):
    engine = Engine(JOB, layout)
    state = engine.advance(engine.start([JOB] * 5, range(5)), 3)
    state = engine.advance(engine.from_host(dict(engine.to_host(state)), range(5)), JOB.n_updates - 3)
    assert len({device for part in state for device in part.updates_done.devices()}) == layout.devices
    return engine.finish(state).evaluation["throughput"][:5]
on_cores = scores(Layout(3, 2))
assert len(set(on_cores)) == 5
numpy.testing.assert_array_equal(on_cores, scores(Layout(3, 2).on(2)))
device_group.on_cpu = lambda: False
numpy.testing.assert_array_equal(on_cores, scores(Layout(3, 2)))
"""
    subprocess.run([sys.executable, "-c", script], check=True, timeout=300)

"""The policy that comes with jaxdsa, under its bare name."""

import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pytest
from jax.flatten_util import ravel_pytree
from typer.testing import CliRunner

import jaxdsa
from jaxdsa.cli import app
from jaxdsa.compute.job import Job
from jaxdsa.errors import ConfigError
from jaxdsa.experiments.policies import rescore, shipped
from jaxdsa.experiments.policies.load import read_policies, read_trained
from jaxdsa.store import copying
from jaxdsa.store.checkpoints import arrays_digest
from jaxdsa.store.outcomes import read_outcomes
from jaxdsa.traces import Trace, save_trace
from jaxdsa.training.rollout import play, reset_env
from tests.experiments.helpers import plan_of, snapshot
from tests.manual import examples
from tests.probes import KEY, quick

ADHOC = shipped.FOLDER / "adhoc"
PACKAGE = str(shipped.FOLDER.parent).encode()


@pytest.fixture(autouse=True)
def only_read():
    before = snapshot(shipped.FOLDER)
    yield
    assert snapshot(shipped.FOLDER) == before
    assert [path for path, content in (before | snapshot(".")).items() if PACKAGE in content] == []


def test_one_line_scores_it_on_another_band():
    task = "env.n_agents=4 env.n_channels=3 env.p_on=[0,0,0.5] env.idle_action=true env.pu_sensing=true"
    arguments = ["evaluate", "adhoc", *task.split(), "env.arrival_rate=0.3", "eval_episodes=1"]
    assert CliRunner().invoke(app, arguments, catch_exceptions=False).exit_code == 0
    (folder,) = Path("runs").glob("evaluate-adhoc-*")
    results = jaxdsa.load(folder)
    assert results.meta["evaluates"] == "adhoc" and results.runs["eval_delivered"].item() > 0


def test_a_trace_brings_its_own_number_of_channels():
    save_trace("band.npz", Trace(np.random.default_rng(0).random((600, 13)) < 0.5))
    policy = jaxdsa.load_policy("adhoc", "env.trace=band.npz", "env.n_agents=2")
    assert (policy.env.n_agents, policy.env.n_channels) == (2, 13)


def test_a_folder_of_that_name_comes_first():
    Path("adhoc").mkdir()
    with pytest.raises(ConfigError, match="adhoc is not a run directory"):
        jaxdsa.load_policy("adhoc")


def test_every_seed_starts_from_it_and_from_a_run_directorys_copy_of_it():
    plan = plan_of("method=adhoc", "start_from=adhoc", "seeds=5,9")
    digest = arrays_digest(
        {name: rows[0] for name, rows in read_policies(ADHOC, read_trained(ADHOC)[1]).items()}
    )
    start = plan.settings[0].record.start_from
    assert (start.folder, start.digests) == ("adhoc", {5: digest, 9: digest})
    copying.keep_policies(Path("a"), "adhoc", *plan.start_folders["adhoc"])
    again = plan_of("method=adhoc", f"start_from={copying.kept_policies(Path('a'), 'adhoc')}", "seeds=5,9")
    assert again.settings[0].record.start_from.digests == start.digests


def test_the_script_ships_the_first_seed_though_another_is_better():
    source = shutil.copytree(ADHOC, Path("two"))
    (meta, _), outcomes = read_trained(source), read_outcomes(source)
    (key,), scores = meta.settings, outcomes.scores
    outcomes.scores = scores.iloc[[0, 0]].assign(run=[f"{key}-3", f"{key}-7"], eval_throughput=[2.0, 1.0])
    outcomes.write(source)
    meta.model_copy(update={"seeds": [7, 3]}).write(source)
    ship = runpy.run_path(str(Path(__file__).parents[3] / "benchmarks" / "pretrain.py"))["ship"]
    command = ship(source, Path("new"))
    meta, scores = read_trained(Path("new"))
    assert list(scores.index) == [f"{key}-7"]
    assert meta.config[shipped.COMMAND] == command and command.endswith(" seeds=7")


def test_a_large_task_is_scored_a_few_runs_at_a_time(monkeypatch):
    env = jaxdsa.make_env("dsa", n_agents=200, n_channels=80)
    job = Job(env, jaxdsa.make_method("random", env), 1_000)
    assert rescore._runs_at_once(job) <= 2
    monkeypatch.setattr(rescore, "device_memory", lambda: 2**20)
    with pytest.raises(ConfigError, match="Scoring one run needs about"):
        rescore._runs_at_once(job)


WITHOUT_JAX = """
import sys
sys.modules.update(dict.fromkeys(["jax", "jaxlib", "flax", "jaxdsa", "onnx"]))
{radio}
played = dict(np.load("played.npz"))
radios = [AdhocRadio("adhoc.onnx", played["scores"].shape[-1]) for _ in played["signal"][0]]
for t, index in np.ndindex(played["signal"].shape):
    radio, then = radios[index], dict((name, rows[t, index]) for name, rows in played.items())
    assert radio.act(then["signal"], then["uniform"]) == then["action"]
    np.testing.assert_allclose(radio.scores[0], then["scores"], rtol=1e-3, atol=1e-3)
    memory = np.append(radio.known["hidden"], radio.known["channel_memory"])
    np.testing.assert_allclose(np.sort(memory), np.sort(then["memory"]), atol=1e-4)
"""


def episode_of_jaxdsa(policy, **sizes):
    env, method, params = jaxdsa.make_env("dsa", **sizes), policy.method, policy.params

    def step(carry, key):
        (memory, lane), (task_key, key) = carry, jax.random.split(key)
        uniform, view = method.draw(key, env), method.remember(env, memory.encoder, lane.view)[1]
        decision, after, _ = play((task_key, uniform), env, method, params, memory, lane, None)
        return (decision.memory, after), {
            "signal": lane.state.signals[-1],
            "uniform": uniform,
            "action": decision.actions,
            "scores": method.step_network(env, params, memory.core, view, uniform, None)[2],
            "memory": jax.vmap(lambda own: ravel_pytree(own)[0])(decision.memory),
        }

    def episode():
        start = method.begin(KEY, env, 1), reset_env(KEY, env, method)
        return jax.lax.scan(step, start, jax.random.split(KEY, env.episode_length))[1]

    return jax.device_get(quick(episode)())


def test_one_exported_file_plays_as_jaxdsa_does_on_other_bands():
    pytest.importorskip("jax2onnx")
    assert jaxdsa.export("adhoc", quiet=True) == Path("adhoc.onnx")
    policy, (radio,) = jaxdsa.load_policy("adhoc"), examples("export.md", "Any number of channels")
    for n_channels in (1, 40):
        np.savez("played.npz", **episode_of_jaxdsa(policy, n_agents=3, n_channels=n_channels))
        subprocess.run([sys.executable, "-c", WITHOUT_JAX.format(radio=radio)], check=True)

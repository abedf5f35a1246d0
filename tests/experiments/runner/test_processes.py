"""What takes real processes: SIGKILL, several hosts, and a JAX that has changed."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import jax
import pandas as pd
import pytest

import jaxdsa
from jaxdsa.experiments import api
from tests.compute.test_hosts import free_port
from tests.experiments.helpers import TINY, TINY_TASK
from tests.test_jax_internals import UNSTABLE

JAXDSA = (sys.executable, "-m", "jaxdsa")
LEARNERS = ("method=vdn,mappo", "method.hidden=8", "n_seeds=2", *TINY_TASK[:3], "eval_episodes=2")
LEARNERS += ("steps=400", "method.n_envs=1", "method.rollout_length=20", "method.warmup=40")


def blocks_half_done(directory):
    """Those with a checkpoint after 10 or more of their 20 updates."""
    return {path.parent for path in Path(directory).glob("checkpoints/state-*/1?")}


def test_a_sweep_killed_inside_each_learner_resumes_bit_for_bit(started):
    """benchmarks/durability.py is the long form, with kills at random moments."""
    jaxdsa.run(*LEARNERS, out="unbroken", quiet=True)
    same_devices = os.environ | {"JAX_NUM_CPU_DEVICES": str(jax.local_device_count())}
    for _ in range(2):
        before = blocks_half_done("killed")
        command = [*JAXDSA, "run", *LEARNERS, "checkpoint_seconds=0", "--out", "killed"]
        with subprocess.Popen(command, env=same_devices, stdout=subprocess.DEVNULL) as process:
            while process.poll() is None and blocks_half_done("killed") <= before:
                time.sleep(0.005)
            process.kill()
    assert list(jaxdsa.load("killed").runs["status"]) == ["ok", "ok", "pending", "pending"]
    started.clear()
    api.resume("killed", quiet=True)
    assert started == []  # it went on from the checkpoint
    assert Path("killed/runs.csv").read_bytes() == Path("unbroken/runs.csv").read_bytes()


@pytest.fixture
def start_hosts():
    """Starts a command as two processes that meet on loopback. Each has a compilation cache of its own."""
    processes = []

    def start(*arguments, program=JAXDSA):
        command = [*program, *arguments, "--coordinator", f"127.0.0.1:{free_port()}", "--n-processes", "2"]
        for host in "01":
            env = {name: value for name, value in os.environ.items() if not name.startswith("JAX_")}
            env = {name: value for name, value in env.items() if "_proxy" not in name.lower()}
            env |= {"XDG_CACHE_HOME": str(Path(f"cache-{host}").absolute()), "JAX_NUM_CPU_DEVICES": "1"}
            pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
            processes.append(subprocess.Popen([*command, "--process-id", host], env=env, **pipes))
        return processes[-2:]

    yield start
    for process in processes:
        process.kill()
        process.communicate()


def test_two_hosts_give_the_results_of_one(reference, start_hosts):
    hosts = start_hosts("run", *TINY, "--out", "two")
    printed = [host.communicate(timeout=600)[0] for host in hosts]
    assert [host.returncode for host in hosts] == [0, 0]
    assert "Trained 2,880 steps" in printed[0] and printed[1] == ""
    meta = json.loads(Path("two/meta.json").read_bytes())
    assert meta["compilations"] == 2 and meta["devices"] == ["cpu", "cpu"]  # one on each host
    assert any(Path("cache-1/jaxdsa").iterdir())
    # The blocks differ in width, so rounding may.
    pd.testing.assert_frame_equal(jaxdsa.load("two").runs, reference.runs, rtol=1e-5)


def test_hosts_that_show_a_tpu_join_jaxs_service_too_and_can_save(start_hosts):
    script = """
import pathlib, sys, jax, numpy
from jaxdsa.compute import hosts
from jaxdsa.store import checkpoints
hosts.devices.has_tpu = lambda: True
hosts.join(sys.argv[2], 2, int(sys.argv[6]))
checkpoints.save_policies(pathlib.Path(), str(hosts.index()), {"weights": numpy.ones(3)})
print(jax.process_count(), hosts.on_each(jax.process_index))
"""
    for host in start_hosts(program=(sys.executable, "-c", script)):
        assert (host.communicate(timeout=600)[0], host.returncode) == ("2 [0, 1]\n", 0)


def test_whichever_host_is_killed_the_other_saves_and_says_how_to_go_on(start_hosts):
    long = ("method=greedy", "n_seeds=2", *TINY_TASK[:3], "eval_episodes=2", "steps=400_000")

    def saved():
        return {path for path in Path("killed").glob("checkpoints/state-*/*") if path.name.isdecimal()}

    for victim in (1, 0):
        before = saved()
        hosts = start_hosts("run", *long, "checkpoint_seconds=0", "--out", "killed")
        while len({path.parent for path in saved() - before}) < 2:
            assert [host.poll() for host in hosts] == [None, None]
            time.sleep(0.01)
        hosts[victim].kill()
        survivor = hosts[1 - victim]
        assert survivor.communicate(timeout=600)[1].splitlines() == [
            f"Error: Host {victim} has ended, or cannot be reached. Stopped, and saved. Continue with:",
            "  jaxdsa resume killed",
        ]
        assert survivor.returncode == 1
    assert list(jaxdsa.load("killed").runs["status"]) == ["pending", "pending"]
    resumed = jaxdsa.run(*long, out="killed", quiet=True)
    pd.testing.assert_frame_equal(resumed.runs, jaxdsa.run(*long, out="whole", quiet=True).runs, rtol=1e-5)


def test_a_run_on_two_cores_needs_none_of_jaxs_unstable_interfaces(reference, monkeypatch):
    script = f"""
import sys, jax, flax.linen, optax, orbax.checkpoint  # what these use of them is their own affair
sys.modules.update(dict.fromkeys({[module for module, _ in UNSTABLE]}))
import jaxdsa.analysis
jaxdsa.analysis.write_report = lambda *_: None
jaxdsa.run(*{TINY}, out="without", quiet=True)
"""
    monkeypatch.setenv("JAX_NUM_CPU_DEVICES", "2")
    subprocess.run([sys.executable, "-c", script], check=True, timeout=600)
    pd.testing.assert_frame_equal(jaxdsa.load("without").runs, reference.runs, rtol=1e-5)

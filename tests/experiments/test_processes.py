"""What takes real processes: SIGKILL, and several hosts."""

import json
import os
import socket
import subprocess
import sys
import time
from pathlib import Path

import jax
import pandas as pd

import jaxdsa
from jaxdsa.experiments import api
from tests.experiments.helpers import TINY, TINY_TASK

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


def test_two_hosts_give_the_results_of_one(reference):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        coordinator = f"127.0.0.1:{probe.getsockname()[1]}"
    command = [*JAXDSA, "run", *TINY, "--out", "two"]
    command += ["--coordinator", coordinator, "--n-processes", "2", "--process-id"]
    direct = {name: value for name, value in os.environ.items() if "_proxy" not in name.lower()}
    hosts = [
        subprocess.Popen([*command, host], env=direct, stdout=subprocess.PIPE, text=True) for host in "01"
    ]
    try:
        printed = [host.communicate(timeout=600)[0] for host in hosts]
    finally:
        for host in hosts:
            host.kill()
    assert [host.returncode for host in hosts] == [0, 0]
    assert "Trained 2,880 steps" in printed[0] and printed[1] == ""
    assert json.loads(Path("two/meta.json").read_bytes())["compilations"] == 2  # one on each host
    # The blocks differ in width, so rounding may.
    pd.testing.assert_frame_equal(jaxdsa.load("two").runs, reference.runs, rtol=1e-5)

"""What takes real processes: SIGKILL, and several hosts."""

import os
import signal
import socket
import subprocess
from pathlib import Path

import pytest

from benchmarks import durability
from tests.experiments.helpers import TINY_TASK

LEARNERS = (
    "method=vdn,mappo",
    "method.hidden=8",
    "n_seeds=3",
    *TINY_TASK[:3],
    "steps=12000",
    "eval_episodes=2",
)


@pytest.mark.skipif(not hasattr(signal, "SIGKILL"), reason="needs SIGKILL")
def test_a_killed_sweep_resumes_bit_for_bit(tmp_path):
    outcome = durability.measure(LEARNERS, kills=2, seed=0, scratch=tmp_path)
    assert outcome["identical"] and outcome["kills_with_a_block_in_training"] > 0


def test_two_hosts_give_the_results_of_one():
    command = [*durability.JAXDSA, "run", *TINY_TASK, "method=greedy", "n_seeds=3000"]
    subprocess.run([*command, "--out", "one"], check=True, stdout=subprocess.DEVNULL)
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        coordinator = f"127.0.0.1:{probe.getsockname()[1]}"
    command += ["--out", "two", "--coordinator", coordinator, "--n-processes", "2", "--process-id"]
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
    assert "Trained 1,440,000 steps" in printed[0] and printed[1] == ""
    assert Path("two/runs.csv").read_bytes() == Path("one/runs.csv").read_bytes()

import jax
import pytest

from jaxdsa import ConfigError, make_env, make_method
from jaxdsa.compute import devices
from jaxdsa.compute.blocks import Layout, block_bytes, choose_layout
from jaxdsa.compute.job import Job
from jaxdsa.compute.memory import footprint

ENV = make_env("dsa")
QMIX = Job(ENV, make_method("qmix", ENV, preset="paper"), 24_000)
RANDOM = Job(ENV, make_method("random", ENV), 24_000)


@pytest.fixture
def machine(monkeypatch):
    def pretend(n_devices, gib, cpu=True):
        monkeypatch.setattr(jax, "local_device_count", lambda: n_devices)
        monkeypatch.setattr(devices, "device_memory", lambda: gib * 2**30)
        monkeypatch.setattr(devices, "host_memory", lambda: 64 * 2**30)
        monkeypatch.setattr(devices, "on_cpu", lambda: cpu)

    return pretend


@pytest.mark.parametrize("n_devices", [1, 2, 3, 8])
def test_any_number_of_runs_is_covered_with_less_than_a_run_of_padding_for_each_batch(machine, n_devices):
    machine(n_devices, 16)
    for n_runs in (1, 2, 5, 7, 64, 129, 1_000):
        layout = choose_layout(RANDOM, n_runs)
        n_blocks = -(-n_runs // layout.width)
        assert layout.devices == min(n_devices, n_runs)
        assert n_blocks * layout.width - n_runs < n_blocks * layout.devices


def test_blocks_fit_the_memory_that_cpu_devices_share(machine):
    machine(64, 1)
    layout = choose_layout(QMIX, 4_096)
    assert 1 < layout.width < 64 and block_bytes(QMIX, layout) < 2**30


def test_an_accelerator_takes_as_many_runs_side_by_side_as_fit(machine):
    machine(2, 16, cpu=False)
    layout = choose_layout(QMIX, 4_096)
    assert 8 * 2**30 < block_bytes(QMIX, layout) / layout.devices < 16 * 2**30


@pytest.mark.parametrize(("setting", "value"), [("buffer", 10**8), ("batch_size", 10**5)])
def test_a_run_that_cannot_fit_is_refused_with_the_setting_to_change(machine, setting, value):
    machine(2, 1)
    method = make_method("vdn", ENV, window=8, **{setting: value})
    with pytest.raises(ConfigError, match=rf"room for 0\.6\. Lower .*method\.{setting}={value:,}"):
        choose_layout(Job(ENV, method, 10**8), 1)


def test_a_resume_on_other_devices_keeps_blocks_and_batches():
    assert Layout(6, 5).on(4) == Layout(3, 5, 2)
    assert Layout(3, 5, 2).on(8) == Layout(6, 5, 1)


def test_the_estimate_bounds_what_the_compiler_allocates():
    job = Job(ENV, make_method("vdn", ENV, network="gru", window=40, batch_size=32), 24_000)
    allocated = jax.jit(job.step, donate_argnums=0).lower(job.blank_state()).compile().memory_analysis()
    assert (
        0.3 < (allocated.temp_size_in_bytes + allocated.argument_size_in_bytes) / footprint(job).total < 1.3
    )


def test_memory_stops_growing_once_replay_is_full():
    short, full, long = (footprint(Job(ENV, QMIX.method, steps)).state for steps in (6_000, 24_000, 240_000))
    assert short < full == long < 3.5 * 2**20


def test_a_task_on_the_host_simulates_no_padding(machine, monkeypatch):
    machine(2, 16)
    monkeypatch.setattr(type(ENV), "on_host", True)
    assert [choose_layout(RANDOM, n_runs) for n_runs in (3, 8)] == [Layout(3, 1), Layout(2, 4)]

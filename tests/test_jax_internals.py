"""Without any of the JAX interfaces that may change, jaxdsa has something to take its place."""

import re
import sys
from pathlib import Path

import jax
import numpy as np
import pytest

import jaxdsa
from jaxdsa import jax_internals
from jaxdsa.compute import hosts
from jaxdsa.compute.memory import footprint
from tests.experiments.helpers import TINY_TASK, plan_of

UNSTABLE = [
    ("jaxlib.xla_client", "make_cpu_client"),
    ("jax.extend.random", "define_prng_impl"),
    ("jax.extend.random", "threefry_prng_impl"),
    ("jax.interpreters.partial_eval", "dce_jaxpr"),
    ("jax._src.clusters", "ClusterEnv"),
]


@pytest.fixture(params=["module", "name", "arguments"])
def lose(request, monkeypatch):
    """Takes an interface away, in each of the ways in which a new JAX might."""

    def lose(module, name):
        __import__(module)
        if request.param == "module":
            monkeypatch.setitem(sys.modules, module, None)
        elif request.param == "name":
            monkeypatch.delattr(sys.modules[module], name)
        else:
            monkeypatch.setattr(sys.modules[module], name, lambda: None)

    return lose


def test_no_other_module_uses_an_unstable_interface():
    unstable = re.compile(
        r"(?<!\.)jax\.(_src|extend|interpreters|experimental|core|lib)\b|(from|import) jaxlib"
    )
    users = {
        path.name
        for path in Path(jaxdsa.__file__).parent.rglob("*.py")
        if unstable.search(path.read_text("utf-8"))
    }
    assert users == {"jax_internals.py"}
    imports = re.findall(r" +from (\S+) import (.+)", Path(jax_internals.__file__).read_text("utf-8"))
    assert [(module, name) for module, names in imports for name in names.split(", ")] == UNSTABLE


def test_a_core_is_then_one_of_jaxs_devices(lose):
    assert jax_internals.cpu_core.__wrapped__(0) not in jax.local_devices()
    lose(*UNSTABLE[0])
    assert jax_internals.cpu_core.__wrapped__(0) == jax.local_devices()[0]


@pytest.mark.parametrize("interface", UNSTABLE[1:3])
def test_keys_are_then_jaxs_own(lose, interface):
    def dtype():
        impl = jax_internals.threefry_with(split=print, fold_in=print, bits_32=print)
        return jax.random.wrap_key_data(np.zeros(2, np.uint32), impl=impl).dtype

    assert dtype() != jax.random.key(0).dtype
    lose(*interface)
    assert dtype() == jax.random.key(0).dtype


def test_memory_is_then_overstated(lose):
    job = plan_of("method=greedy", *TINY_TASK).settings[0].job
    before = footprint(job)
    lose(*UNSTABLE[3])
    assert footprint(job).total > before.total


@pytest.mark.parametrize("on", [True, False])
def test_64_bit_mode_can_be_switched_in_any_version(on):
    with jax_internals.enable_x64(on):
        assert jax.numpy.zeros(1).dtype == (np.float64 if on else np.float32)


def test_hosts_must_then_be_told_where_to_meet(lose):
    lose(*UNSTABLE[4])
    with pytest.raises(jaxdsa.ConfigError, match="Give --coordinator"):
        hosts.join(None, None, None)

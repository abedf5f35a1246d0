import subprocess
import sys

import jaxdsa

SCRIPT = """
import os, sys

environment = dict(os.environ)
import jaxdsa

assert not {"jax", "matplotlib", "pandas"} & sys.modules.keys()
assert dict(os.environ) == environment

import jax
from jax._src import xla_bridge

environment, config = dict(os.environ), dict(jax.config.values)
jaxdsa.make_env, jaxdsa.make_method, jaxdsa.train, jaxdsa.evaluate, jaxdsa.check_env, jaxdsa.pbt, jaxdsa.setup
assert "matplotlib" not in sys.modules and os.listdir() == []  # matplotlib would write its font cache
for name in jaxdsa.__all__:
    getattr(jaxdsa, name)
assert "matplotlib.pyplot" not in sys.modules
assert not xla_bridge.backends_are_initialized()
assert {name: jax.config.values[name] for name in config} == config
assert dict(os.environ) == environment
"""


def test_importing_prints_nothing_writes_nothing_and_starts_nothing(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    done = subprocess.run([sys.executable, "-c", SCRIPT], cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")


def test_an_unknown_name_is_an_attribute_error():
    assert not hasattr(jaxdsa, "trian")
    assert "train" in dir(jaxdsa)

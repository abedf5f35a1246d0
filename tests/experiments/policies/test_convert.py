"""Functions of the kinds that users' networks hold, in onnxruntime against JAX."""

import logging

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxdsa import ConfigError
from tests.probes import quick

pytest.importorskip("jax2onnx")
import onnx

from jaxdsa.experiments.policies.convert import Port, convert, runner

INPUTS = [Port("x", "float32", (4, 3), ""), Port("i", "int64", (), "")]
FUNCTIONS = {
    "stack": lambda x, i: jnp.tile(jnp.stack(list(x), axis=1), 2),
    "pad": lambda x, i: jax.lax.pad(x, x[0, 0], [(1, -1, 1), (0, 2, 0)]),
    "index": lambda x, i: jnp.roll(x, i, axis=1)[i - 2, ::-1],
    "remainder": lambda x, i: x + (i - 3) % 3,
    "booleans": lambda x, i: jnp.float32(jnp.where(x > 0, x > 1, x < -1)),
    "scan": lambda x, i: jax.lax.scan(lambda c, y: (c * y + i, c), x[0], x, reverse=True)[1],
    "associative_scan": lambda x, i: jax.lax.associative_scan(jnp.multiply, x[:2]),
    "remat": lambda x, i: jax.checkpoint(jax.nn.softplus)(x),
}


def converted(functions):
    shapes = {name: jax.eval_shape(f, *(port.in_jax() for port in INPUTS)) for name, f in functions.items()}
    outputs = [Port(name, "float32", each.shape, "") for name, each in shapes.items()]
    return convert(lambda *row: [f(*row) for f in functions.values()], INPUTS, outputs)


def test_a_model_gives_what_jax_does_for_any_number_of_rows():
    model, rng = converted(FUNCTIONS), np.random.default_rng(0)
    onnx.checker.check_model(model, full_check=True)
    x, i = rng.standard_normal((30, 4, 3), np.float32), rng.integers(5, size=30)
    expected = quick(jax.vmap(lambda *row: {name: f(*row) for name, f in FUNCTIONS.items()}))(x, i)
    for rows in (1, 30):
        for name, found in runner(model)({"x": x[:rows], "i": i[:rows]}).items():
            np.testing.assert_allclose(found, expected[name][:rows], atol=1e-5, err_msg=name)


@pytest.mark.parametrize(
    ("name", "function"),
    [
        ("pure_callback", lambda x: jax.pure_callback(np.sin, x, x, vmap_method="expand_dims")),
        ("cumprod", lambda x: jnp.cumprod(x, axis=0)),  # converted, but into a node that does not run
    ],
)
def test_an_operation_that_cannot_be_converted_is_named(name, function):
    with pytest.raises(ConfigError, match=f"`{name}`"):
        converted({"y": lambda x, i: jnp.cos(function(jnp.sin(x) + 1)) * 2})


def test_converting_leaves_jax_and_logging_as_they_were(monkeypatch):
    monkeypatch.setattr(logging.root, "handlers", [])
    converted({"y": lambda x, i: jnp.cumsum(x)})
    assert logging.root.handlers == []
    assert [name for name, f in vars(jnp).items() if "jax2onnx" in str(getattr(f, "__module__", ""))] == []

import jax
import numpy as np
import pytest

from jaxdsa.networks.layers import MLP, Attention, Dense, noisy_part
from tests.probes import KEY, quick, random_like


def test_a_noisy_layer_by_hand():
    x, scale = np.ones(2), 0.5 / np.sqrt(2)
    noise = noisy_part(x, np.full((2, 1), scale), np.full(1, scale), np.array([4.0, -1.0]), np.array([9.0]))
    assert 3 + noise == pytest.approx(5.121320)


def test_noise_is_drawn_anew_for_each_key_and_absent_without_one():
    layer, x = Dense(3, sigma=0.5), np.tile(np.float32([1, -2, 3, 0.5]), (2, 1))

    @quick
    def run():
        params = layer.init(KEY, x)
        noisy = jax.vmap(lambda key: layer.apply(params, x, rngs={"noise": key}))
        return params["params"], layer.apply(params, x), noisy(jax.random.split(KEY, 20_000))

    params, exact, noisy = jax.device_get(run())
    assert np.all(params["kernel_scale"] == 0.25) and np.all(params["bias_scale"] == 0.25)
    assert np.abs(params["kernel"]).max() <= 0.5
    np.testing.assert_allclose(exact, x @ params["kernel"] + params["bias"], rtol=1e-5)
    np.testing.assert_array_equal(noisy[:, 0], noisy[:, 1])  # one draw for the whole batch
    np.testing.assert_allclose(noisy.mean(axis=0), exact, atol=0.03)
    squashed = np.sqrt(2 / np.pi)  # the variance of sign(z) √|z|
    np.testing.assert_allclose(noisy.var(axis=0), 0.25**2 * squashed * (squashed * 14.25 + 1), rtol=0.08)


def test_an_mlp_has_relu_between_its_layers_and_none_after():
    mlp, x = MLP([5], 3), np.float32([[1, -2], [0.5, 3]])
    params = random_like(jax.eval_shape(mlp.init, KEY, x))
    first, second = params["params"].values()
    expected = np.maximum(x @ first["kernel"] + first["bias"], 0) @ second["kernel"] + second["bias"]
    assert expected.min() < 0
    np.testing.assert_allclose(quick(mlp.apply)(params, x), expected, atol=1e-5)


class TestAttention:
    layer = Attention(width=6, heads=2)
    entities = np.random.default_rng(0).standard_normal((5, 3), np.float32)
    visible = np.array([[1, 1, 0, 1, 0], [0, 0, 0, 0, 0]], bool)

    @pytest.fixture
    def params(self):
        return random_like(jax.eval_shape(self.layer.init, KEY, self.entities, self.visible), scale=0.5)

    def test_it_equals_a_loop_over_the_visible_entities(self, params):
        embed, query, key, value, out = params["params"].values()
        embedded = np.maximum(self.entities @ embed["kernel"] + embed["bias"], 0)
        seen, heads = embedded[self.visible[0]], []
        for head in (slice(0, 3), slice(3, 6)):
            scores = np.exp(
                (seen @ key["kernel"][:, head]) @ (embedded[0] @ query["kernel"][:, head]) / 3**0.5
            )
            heads.append(scores / scores.sum() @ seen @ value["kernel"][:, head])
        found = quick(self.layer.apply)(params, self.entities, self.visible)
        np.testing.assert_allclose(found[0], np.concatenate(heads) @ out["kernel"] + out["bias"], atol=1e-5)
        np.testing.assert_allclose(found[1], out["bias"])

    def test_a_row_that_sees_nothing_has_finite_gradients(self, params):
        gradient = quick(jax.grad(lambda p: self.layer.apply(p, self.entities, self.visible).sum()))(params)
        assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(gradient))

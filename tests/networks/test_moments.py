import jax
import numpy as np
import pytest

from jaxdsa.networks.moments import Moments
from tests.probes import quick


@quick
def after(blank, batches, masks):
    return jax.lax.scan(lambda moments, each: (moments.including(*each), None), blank, (batches, masks))[0]


def test_batches_give_the_mean_and_variance_of_all_that_counts():
    rng = np.random.default_rng(0)
    values = (rng.normal(size=(30, 7, 3, 2)) * [1, 50] + np.arange(30)[:, None, None, None]).astype(
        np.float32
    )
    mask = (
        np.broadcast_to(rng.random((30, 7, 3, 1)) < 0.7, values.shape)
        & (np.arange(30) > 1)[:, None, None, None]
    )
    hidden = np.where(mask, values, np.nan)
    for shape, axes in (((3, 2), (0, 1)), ((1, 2), (0, 1, 2))):
        found = after(Moments.blank(*shape), hidden, mask)
        np.testing.assert_allclose(found.mean, np.nanmean(hidden, axes).reshape(shape), rtol=1e-4)
        np.testing.assert_allclose(found.square, np.nanvar(hidden, axes).reshape(shape), rtol=1e-4)


@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1e-7, 0), (1e7, 0), (1, 1_000.1)])
def test_constant_rare_and_normal_inputs_come_out_at_one_size_in_any_units(scale, offset):
    rng, shape = np.random.default_rng(0), (200, 100)
    rare = np.zeros(shape)
    rare[150, 3] = 1
    columns = [np.full(shape, 0.3), rare, rng.random(shape) < 0.5, rng.normal(size=shape)]
    values = (np.stack(columns, axis=-1) * scale + offset).astype(np.float32)
    constant, rare, flag, normal = np.transpose(
        after(Moments.blank(4), values, values == values).normalized(values)
    )
    assert not constant.any()
    assert np.ptp(rare) == pytest.approx(2, abs=0.4) and np.ptp(flag) == pytest.approx(2, abs=0.02)
    assert normal.std() == pytest.approx((2 / np.pi) ** 0.5, abs=0.01) and abs(normal.mean()) < 0.01

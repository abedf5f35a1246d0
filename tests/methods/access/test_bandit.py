import jax.numpy as jnp
import numpy as np
import pytest
from scipy.optimize import brentq
from scipy.special import rel_entr

from jaxdsa import make_env, make_method
from jaxdsa.methods.access.bandit import Estimates, highest, kl_bound


def test_the_kl_bound_solves_its_equation():
    means, budgets = [0.0, 0.1, 0.5, 0.9], [0.3, 0.01, 1.0, 0.05]
    roots = [
        brentq(lambda q, p=p, b=b: rel_entr(p, q) + rel_entr(1 - p, 1 - q) - b, p, 1 - 1e-12)
        for p, b in zip(means, budgets, strict=True)
    ]
    assert kl_bound(jnp.array([*means, 1.0]), jnp.array([*budgets, 0.2])) == pytest.approx(
        [*roots, 1], abs=1e-4
    )


def test_the_ucb_index():
    method = make_method("selfish_ucb", make_env("dsa"), preset="paper", index="ucb")
    bounds = method.bounds(Estimates(jnp.array([0.5, 0.0]), jnp.array([8, 0])), 100)
    assert bounds == pytest.approx([0.5 + np.sqrt(np.log(100) / 16), np.inf])


def test_ties_among_the_highest_go_to_the_favoured_channel():
    scores = jnp.array([1.0, 3.0, 1.0, 0.0])
    assert highest(scores, 2).tolist() == [True, True, False, False]
    assert highest(scores, 2, favoured=2).tolist() == [False, True, True, False]


@pytest.mark.parametrize(
    ("feedback", "mean", "pulls"), [("ack", 0.5, 2), ("collision", 1, 1), ("sensing", 0.7, 2)]
)
def test_what_a_collision_teaches(feedback, mean, pulls):
    method = make_method("mctopm", make_env("dsa"), feedback=feedback)
    collision = {"ack": False, "collided": True, "rate": 0.0, "offered": 4.0}
    before = Estimates(jnp.ones(2), jnp.ones(2, int))
    after, alone = method.learn(before, 0, {key: jnp.asarray(collision[key]) for key in method.reads})
    assert not alone
    assert after.means == pytest.approx([mean, 1])
    assert after.pulls.tolist() == [pulls, 1]

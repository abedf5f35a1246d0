import numpy as np
import pytest

from jaxdsa import make_method
from jaxdsa.methods.protocol import Clock
from tests.probes import Counter, quick


@pytest.mark.parametrize(("reward", "expected"), [("own", [2, 6]), ("team", [4]), ("sum", [8])])
def test_the_reward_that_is_learned_from(reward, expected):
    method = make_method("ippo", Counter(), reward=reward, reward_scale=2.0)
    assert method.learning_reward(np.float32([1, 3])).tolist() == expected


@pytest.mark.parametrize(("optimizer", "size"), [("adam", [1, 1]), ("rmsprop", [1 / 0.101, 1 / 0.10075])])
def test_the_first_step_of_each_optimiser_is_clipped_and_decayed(optimizer, size):
    # The gradient is clipped to (0.01, 0.0133), so RMSProp's step is 1 / (0.1 + 1e-5 / gradient).
    settings = {"optimizer": optimizer, "max_grad_norm": 1 / 60, "lr_decay": 0.5, "rollout_length": 100}
    method, weights = make_method("vdn", Counter(), **settings), np.zeros(2, np.float32)

    @quick
    def step(gradient):
        return method.apply_gradients(
            weights, method.init_optimizer(weights), gradient, 0.1, Clock(600, 1_000)
        )

    moved, _, norm = step(np.float32([3, 4]))
    np.testing.assert_allclose(moved, -0.075 * np.array(size), rtol=1e-4)
    assert norm == 5

import jax
import jax.numpy as jnp
import pytest

from jaxdsa import Env, TimeStep, check_env, make_env
from jaxdsa.envs import Scene


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("dsa", {}),
        (
            "dsa",
            {"n_agents": 1, "n_channels": 2, "idle_action": True, "pu_sensing": True, "episode_length": 3},
        ),
        ("matrix", {}),
        ("matrix", {"game": "two_step"}),
    ],
)
def test_built_in_tasks_pass(name, settings):
    check_env(make_env(name, **settings))


class Counter(Env):
    """A sound task that shows the time. Subclasses break it in `spoil`."""

    n_agents, n_actions, episode_length = 2, 3, 4

    def reset(self, key):
        return jnp.int32(0), self.show(jnp.int32(0))

    def step(self, key, time, actions):
        return time + 1, self.show(time + 1)

    def show(self, time):
        now = jnp.ones(2) * time
        ts = TimeStep(now[:, None], now, jnp.ones((2, 3), bool), now >= 0, now, time < 0, time >= 4)
        return ts.replace(**self.spoil(time))

    def spoil(self, time):
        return {}


def spoilt(spoil):
    return {"spoil": staticmethod(spoil)}


def step_with_noise(self, chance, time, actions):
    noise = chance if chance.dtype == jnp.float32 else 0.0
    return time + 1, self.show(time + 1).replace(reward=jnp.ones(2) * noise)


BREAKS = {
    r"must return \(state, TimeStep\)": {"show": lambda self, time: {"obs": time}},
    "one structure": {"step": lambda self, key, time, actions: ((time, time), self.show(time))},
    "state is .*int32.* from reset but .*float32": {"step": lambda self, key, t, a: (t * 0.5, self.show(t))},
    "weak_type=True": {"reset": lambda self, key: (0, self.show(jnp.int32(0)))},
    r"ts.reward must be float32\[2\]": spoilt(lambda time: {"reward": jnp.float32(0)}),
    r"ts.obs must be float32": spoilt(lambda time: {"obs": jnp.zeros((2, 1), int)}),
    r"ts.action_mask must be bool\[2, 5\]": {"n_actions": 5},
    "metrics must be scalars": spoilt(lambda time: {"metrics": {"load": jnp.zeros(2)}}),
    "no metric may be named": spoilt(lambda time: {"metrics": {"return": time}}),
    r"lacks \['score'\]": {"main_metric": "score"},
    "over at reset": spoilt(lambda time: {"terminated": time >= 0}),
    "must end within episode_length=3": {"episode_length": 3},
    "ts.reward must be finite": spoilt(lambda time: {"reward": jnp.ones(2) / (4 - time)}),
    "needs a legal action": spoilt(lambda time: {"action_mask": jnp.full((2, 3), time != 2)}),
    "must run to its limit": {"terminates": False, "episode_length": 5},
    "no living agent's action may be masked": {"masks_actions": False}
    | spoilt(lambda time: {"action_mask": jnp.eye(2, 3, dtype=bool)}),
    r"same for draw\(key\)": {"draw": lambda self, key: jnp.float32(1), "step": step_with_noise},
    "recall must rebuild": {"recall": lambda self, records: Scene(*(leaf[-1] * 0 for leaf in records))},
}


def test_the_unbroken_task_passes():
    check_env(Counter())


@pytest.mark.parametrize("message", BREAKS)
def test_each_break_is_named(message):
    broken = type("Broken", (Counter,), BREAKS[message])()
    # Nothing here is random, and this generator is the quickest to compile.
    with pytest.raises(AssertionError, match=message), jax.default_prng_impl("unsafe_rbg"):
        check_env(broken, episodes=1)

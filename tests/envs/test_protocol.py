import jax
import pytest

from jaxdsa import ConfigError, check_env, make_env, make_method, setting, train
from jaxdsa.envs.spectrum import SpectrumAccess


class Tipped(SpectrumAccess):
    """Changes what the parent's shortcuts assume: the key, the observation and the episode's end."""

    tip: float = setting(2.0, "The mean reward.")

    def step(self, key, state, actions):
        tip_key, key = jax.random.split(key)
        state, ts = super().step(key, state, actions)
        tips = self.tip + jax.random.uniform(tip_key, ts.reward.shape, minval=-0.01, maxval=0.01)
        return state, ts.replace(obs=ts.obs + 1, reward=tips, terminated=state.time >= 3)


def test_a_subclass_that_overrides_step_is_honoured():
    env = make_env(Tipped, n_agents=2, n_channels=2, episode_length=6, tip=5)
    check_env(env)
    result = train(jax.random.key(0), env, make_method("random", env, rollout_length=6), 24, eval_episodes=2)
    assert [result.training["return"], result.evaluation["return"]] == pytest.approx([15, 15], abs=0.03)
    assert env.exact_values() == {}


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("dsb", "Did you mean 'dsa'"),
        ("no_such_module:Task", "Cannot load"),
        ("pathlib:Path", "subclass of Env"),
    ],
)
def test_a_name_that_is_no_task_is_refused(name, message):
    with pytest.raises(ConfigError, match=message):
        make_env(name)

import copy
import importlib
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxdsa import ConfigError, Env, TimeStep, make_env, setting

pytest.importorskip("pettingzoo")
from pettingzoo.test import parallel_api_test, parallel_seed_test

from jaxdsa.envs.pettingzoo import PettingZooEnv


class Siege(Env):
    """Agent 0 dies in the second step, and can then only play 2. Agent i is paid i + 1, dead or alive."""

    falls_at: int = setting(99, "The step that terminates.")
    n_agents, n_actions, episode_length = 2, 3, 4

    def reset(self, key):
        return self.step(key, jnp.int32(-1), jnp.zeros(2, jnp.int32))

    def step(self, key, time, actions):
        time += 1
        alive = jnp.array([time < 2, True])
        return time, TimeStep(
            obs=jnp.column_stack([actions, jnp.full(2, time), jax.random.uniform(key, (2,))]),
            global_state=jnp.float32(time)[None],
            action_mask=alive[:, None] != (jnp.arange(3) == 2),
            alive=alive,
            reward=jnp.array([1.0, 2.0]),
            terminated=time >= self.falls_at,
            truncated=time >= self.episode_length,
            metrics={"alive": alive.mean(), "time": jnp.float32(time)},
            extras={"shaping": jnp.array([0.0, 1.0])},
        )


def small_band(**settings):
    return make_env("dsa", n_agents=3, n_channels=2, episode_length=6, **settings)


def episode(env, seed=None, action=1):
    """What each step returned, when all agents play one action."""
    env.reset(seed)
    steps = []
    while env.agents:
        steps.append(env.step(dict.fromkeys(env.agents, action)))
    return steps


TASKS = {
    "dsa": small_band,
    "matrix": lambda: make_env("matrix", game="two_step"),
    "deaths_and_masks": lambda: make_env(Siege, falls_at=3),
    "island": lambda: make_env("island", size=5),
    "smax": lambda: pytest.importorskip("jaxmarl") and make_env("smax", map="2s3z"),
}


@pytest.mark.filterwarnings("error::UserWarning:pettingzoo")  # how its tests report some faults
@pytest.mark.parametrize("name", TASKS)
def test_pettingzoos_own_tests_pass_and_the_spaces_hold_what_is_returned(name):
    task = TASKS[name]()
    parallel_api_test(env := PettingZooEnv(task))
    parallel_seed_test(lambda: PettingZooEnv(task))
    for observations, rewards, *_ in episode(env, action=0):
        for agent, obs in observations.items():
            assert type(obs) is np.ndarray and obs.flags.writeable and obs in env.observation_space(agent)
            assert type(rewards[agent]) is float
    assert type(env.state()) is np.ndarray and env.state() in env.state_space


@pytest.mark.parametrize(("team_reward", "paid"), [(False, [1, 2]), (True, [1.5, 1.5])])
def test_a_dead_agent_is_paid_to_the_end_and_the_return_has_no_shaping(team_reward, paid):
    steps = episode(PettingZooEnv(Siege(), team_reward))
    assert [list(rewards.values()) for _, rewards, *_ in steps] == [paid] * 4
    infos = [step[4]["agent_0"] for step in steps]
    assert [info["alive"] for info in infos] == [True, False, False, False]
    assert [(info["time"], info["return"]) for info in infos] == [(1, 1), (2, 2), (3, 3), (4, 4)]
    assert infos[-1]["metric_alive"] == 0.5


@pytest.mark.parametrize(
    ("falls_at", "length", "flags"), [(3, 3, (True, False)), (4, 4, (True, False)), (5, 4, (False, True))]
)
def test_a_time_limit_is_a_truncation_with_the_true_last_observation(falls_at, length, flags):
    env = PettingZooEnv(Siege(falls_at=falls_at))
    steps = episode(env)
    ends = [(terminated["agent_0"], truncated["agent_0"]) for _, _, terminated, truncated, _ in steps]
    assert ends == [(False, False)] * (length - 1) + [flags]
    assert steps[-1][0]["agent_1"][1] == env.state()[0] == length
    with pytest.raises(ConfigError, match=r"Call reset\(\)"):
        env.step({})


def test_a_masked_action_never_reaches_the_task_and_the_dead_need_none():
    env = PettingZooEnv(Siege())
    env.reset()
    moves = [{"agent_0": 2, "agent_1": 1}, {"agent_0": 1, "agent_1": np.array([1])}, {"agent_1": 0}]
    steps = [env.step(actions) for actions in moves]
    assert [[obs[0] for obs in step[0].values()] for step in steps] == [[0, 1], [1, 1], [2, 0]]
    infos = [step[4]["agent_0"] for step in steps]
    assert [info["illegal_action"] for info in infos] == [True, False, False]
    assert [info["action_mask"].tolist() for info in infos] == [[1, 1, 0], [0, 0, 1], [0, 0, 1]]


@pytest.mark.parametrize(
    "wrong", [{}, {"agent_1": 3}, {"agent_1": -1}, {"agent_1": 0.5}, {"agent_1": [0, 1]}, {"agent_9": 0}]
)
def test_an_action_that_does_not_exist_is_refused(wrong):
    env = PettingZooEnv(Siege())
    env.reset()
    with pytest.raises(ConfigError, match=r"agent_1 needs an integer action from 0 to 2|no agent 'agent_9'"):
        env.step({"agent_0": 0, **wrong})


def test_a_seed_fixes_the_later_episodes_and_no_numbers_repeat():
    def numbers(seed):
        env = copy.deepcopy(PettingZooEnv(Siege()))  # as vector environments do
        return [step[0]["agent_0"][2] for steps in (episode(env, seed), episode(env)) for step in steps]

    assert numbers(1) == numbers(1)
    assert len({*numbers(1), *numbers(2**40)}) == 16
    assert numbers(None) != numbers(None)


def test_a_task_changes_with_the_steps_since_the_seed():
    env = PettingZooEnv(small_band(p_on=0, shift_step=6, shift_p_on=1, shift_p_off=0))
    hits = [{step[4]["agent_0"]["pu_collision"] for step in episode(env, seed)} for seed in (0, None, 0)]
    assert hits == [{0}, {1}, {0}]


def test_a_missing_extra_and_a_name_in_place_of_a_task_are_explained(monkeypatch):
    with pytest.raises(ConfigError, match="make_env"):
        PettingZooEnv("dsa")
    monkeypatch.setitem(sys.modules, "pettingzoo", None)
    monkeypatch.delitem(sys.modules, "jaxdsa.envs.pettingzoo")
    with pytest.raises(ImportError, match="pip install pettingzoo"):
        importlib.import_module("jaxdsa.envs.pettingzoo")

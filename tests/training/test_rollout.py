import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxdsa import Method, make_env, make_method
from jaxdsa.envs.spectrum import SpectrumAccess
from jaxdsa.methods.protocol import Decision
from tests.probes import KEY, Counter, joined, method_with, quick, rollouts, trained

SMALL = {"n_agents": 2, "n_channels": 4, "episode_length": 6, "history": 2}


class Witness(Method):
    """Notes the clock and the extras that it is shown."""

    @property
    def reads(self):
        return ("ack",)

    def act(self, chance, env, params, memory, view, clock):
        return Decision(None, jnp.arange(env.n_agents), notes=(clock.step, view.extras))


def played(env, method, count, key=KEY):
    trajectories = quick(lambda key: rollouts(key, env, method, count)[1])(key)
    return joined(jax.device_get(trajectories)._replace(first_memory=None))


@functools.cache
def counted():
    env = Counter(episode_length=3, end_chance=0.15)
    return played(env, make_method("random", env, n_envs=5, rollout_length=4), 10)


def test_the_last_scene_of_an_episode_survives_the_reset():
    trajectory = counted()
    before, after, done = trajectory.view, trajectory.last_successors, trajectory.done
    np.testing.assert_array_equal(after.global_state, before.global_state + np.float32([0, 1]))
    np.testing.assert_array_equal(done, trajectory.terminated | (after.age == 3))
    assert (trajectory.terminated & (after.age < 3)).any() and (done & ~trajectory.terminated).any()
    for record, view in ((trajectory.record, before), (trajectory.next_record, after)):
        jax.tree.map(np.testing.assert_array_equal, record, view.scene)
    np.testing.assert_array_equal(before.age[1:], np.where(done[:-1], 0, after.age[:-1]))
    np.testing.assert_array_equal(before.age, before.global_state[..., 1])
    np.testing.assert_array_equal(
        before.last_action[1:], np.where(done[:-1, :, None], -1, trajectory.actions[:-1])
    )


def test_agents_and_environments_keep_their_axes():
    trajectory = counted()
    obs, state = trajectory.view.obs, trajectory.view.global_state
    assert obs.shape == (40, 5, 2, 3)
    assert (obs[..., :2] == state[:, :, None]).all() and (obs[..., 2] == [0, 1]).all()
    np.testing.assert_array_equal(trajectory.reward, 1 + trajectory.actions)


def test_no_episode_repeats_another():
    view = counted().view
    tags = view.global_state[view.age == 0][:, 0]
    assert len(set(tags.tolist())) == len(tags) > 60


@pytest.mark.parametrize("n_envs", [1, 4])
def test_the_clock_counts_the_steps_of_all_environments(n_envs):
    trajectory = played(make_env("dsa", **SMALL), Witness(n_envs=n_envs, rollout_length=4), 5)
    steps, extras = trajectory.notes
    assert steps[:, 0].tolist() == list(range(0, 20 * n_envs, n_envs))
    assert extras.keys() == {"ack"}  # the task also has the PU flags of the coming slot


def test_methods_that_share_a_seed_meet_the_same_pus_and_fading():
    env = make_env("dsa", **SMALL)

    def episodes(method, key=KEY):
        state = played(env, method, 48 // (method.n_envs * method.rollout_length), key).view.global_state
        return state[..., :8].reshape(-1, 6, method.n_envs, 8).swapaxes(1, 2).reshape(8, 6, 8)

    random = make_method("random", env, rollout_length=3)
    learner = method_with("mappo", env, "paper", hidden=4, critic_hidden=[4], n_envs=2, rollout_length=4)
    first = episodes(random)
    np.testing.assert_allclose(episodes(learner), first, rtol=1e-6)
    fading = np.stack([first, episodes(random, jax.random.key(1))])[..., 4:].reshape(-1, 4)
    assert len(np.unique(fading, axis=0)) == len(fading)


class MayEnd(SpectrumAccess):
    terminates = True


def test_one_reset_after_a_rollout_equals_one_in_every_step():
    shift = {"shift_step": 24, "shift_p_on": 0.9}
    settings = {"hidden": 8, "n_envs": 2, "rollout_length": 3, "lr": 0.01}

    def outcome(task):
        env = make_env(task, **SMALL, **shift)
        state = quick(lambda: trained(KEY, env, make_method("ippo", env, "paper", **settings), 48))()
        return state.learner.params, state.learner.scale, state.envs, state.memory, state.windows

    close = functools.partial(np.testing.assert_allclose, atol=1e-4)
    jax.tree.map(close, outcome(SpectrumAccess), outcome(MayEnd))

import functools

import jax
import numpy as np
import pytest

from jaxdsa import ConfigError, make_method
from jaxdsa.methods.actor_critic import Pair
from jaxdsa.methods.return_scale import ReturnScale
from jaxdsa.methods.sampling import policy
from tests.probes import KEY, Counter, at, joined, plain, quick, random_like, rollouts

ENV = Counter(episode_length=3, end_chance=0.2)
SHAPE = {"network": "gru", "hidden": 8, "n_envs": 3, "rollout_length": 5, "last_action": True}
RAW = {"normalize_values": False, "normalize_advantages": False, "gamma": 0.9, "td_lambda": 0.8}


def test_the_first_ratio_is_one_across_episodes_and_rollouts():
    method = make_method("mappo", ENV, **SHAPE, lr=0.03, minibatches=3, critic_hidden=[4])

    def log_ratio(state, trajectory, hidden):
        view, actions = trajectory.view, trajectory.actions
        logits = method.forward(ENV, state.learner.params, Pair(hidden, None), view, actions).logits
        return policy(logits, view.action_mask).log_prob(actions) - trajectory.notes

    @quick
    def run():
        states, trajectories = rollouts(KEY, ENV, method, 5)
        hidden = trajectories.first_memory
        return [jax.vmap(log_ratio)(states, trajectories, start) for start in (hidden, 0 * hidden)]

    remembered, forgotten = np.abs(run())
    assert remembered.max() < 1e-5
    assert forgotten.max() > 1e-2


@functools.cache
def frozen_ippo():
    """Rollouts of a learner that does not learn, and what `prepare` makes of them."""
    method = plain("ippo", ENV, **SHAPE, **RAW, lr=0.0, epochs=1)

    @quick
    def run():
        states, trajectories = rollouts(KEY, ENV, method, 4)
        batches = jax.vmap(lambda *given: method.prepare(KEY, ENV, *given)[1])(states.learner, trajectories)
        return at(states.learner.params, 0), joined(trajectories._replace(first_memory=None)), joined(batches)

    return method, *jax.device_get(run())


def test_targets_and_advantages_equal_a_plain_loop():
    method, params, trajectory, batch = frozen_ippo()
    assert trajectory.terminated.any() and (trajectory.done & ~trajectory.terminated).any()

    @quick
    def critic(hidden, view):
        view = at(view, None)
        outputs = method.forward(ENV, params, Pair(hidden, hidden), view, view.last_action)
        return outputs.carries.critic[0], method.values(ENV, params, view, outputs, view.last_action)[0][0]

    for env in range(3):
        steps, values, next_values = [at(trajectory, time, env) for time in range(20)], [], []
        for step in steps:
            if step.view.age == 0:
                hidden = np.zeros((2, 8), np.float32)
            hidden, value = critic(hidden, step.view)
            values.append(np.asarray(value))
            next_values.append(np.asarray(critic(hidden, step.last_successors)[1]))
        advantage = 0
        for time, step in reversed(list(enumerate(steps))):
            error = step.reward + 0.9 * (not step.terminated) * next_values[time] - values[time]
            advantage = error + (0 if step.done or time % 5 == 4 else 0.9 * 0.8 * advantage)
            np.testing.assert_allclose(batch.advantages[time, env], advantage, atol=1e-4)
            np.testing.assert_allclose(batch.targets[time, env], advantage + values[time], atol=1e-4)


def test_a_dead_agent_does_not_move_the_policy():
    method, params, _, batch = frozen_ippo()
    hidden = Pair(*[np.zeros((3, 2, 8), np.float32)] * 2)
    loss = quick(lambda batch: method.loss(params, KEY, ENV, hidden, batch, 0.0)[0])
    other = batch._replace(advantages=batch.advantages + np.float32([0, 100]))
    one_dead = batch.view._replace(alive=batch.view.alive & np.array([True, False]))
    assert loss(other) < loss(batch) - 10
    assert loss(other._replace(view=one_dead)) == loss(batch._replace(view=one_dead))


def test_the_sampled_baseline_averages_to_the_exact_one():
    _, _, trajectory, _ = frozen_ippo()
    lite, full = (plain(name, ENV, **RAW, hidden=8, critic_hidden=[8]) for name in ("coma_lite", "coma_full"))
    state = random_like(jax.eval_shape(lambda: full.init(KEY, ENV, 1_000)), scale=0.5)
    state = state._replace(scale=ReturnScale(3.0, 4.0, 1.0))

    def advantages(method, key):
        return method.prepare(key, ENV, state, trajectory)[1].advantages

    drawn = quick(jax.vmap(functools.partial(advantages, lite)))(jax.random.split(KEY, 400))
    exact, error = quick(lambda: advantages(full, KEY))(), np.std(drawn, axis=0) / 20
    assert np.mean(np.abs(exact) > 5 * error) > 0.5
    assert np.mean(np.abs(np.mean(drawn, axis=0) - exact) < 3 * error + 1e-3) > 0.95


def test_the_scale_is_that_of_all_returns_so_far():
    batches = np.random.default_rng(0).normal([[50], [-3], [8]], 2, (3, 10))
    scale, including = ReturnScale(*np.float32([0, 1, 0])), jax.jit(ReturnScale.including)
    for batch in batches:
        scale = including(scale, batch, np.arange(10) < 8)
    assert (scale.mean, scale.deviation) == pytest.approx((batches[:, :8].mean(), batches[:, :8].std()))


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("mappo", {"baseline": "counterfactual"}, "Use value"),
        ("coma_full", {"baseline": "value"}, "Use counterfactual or sampled"),
        ("mappo", {"critic_hidden": []}, "must list widths"),
        ("ippo", {"network": "gru", "n_envs": 3, "minibatches": 2}, "must divide n_envs = 3"),
    ],
)
def test_settings_that_cannot_work_are_refused(name, settings, message):
    with pytest.raises(ConfigError, match=message):
        make_method(name, ENV, **settings)

import shutil
import sys
import warnings
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import psutil
import pytest

import jaxdsa
from jaxdsa import ConfigError, make_env, make_method
from jaxdsa.simulators import pool
from tests.probes import KEY, quick

STAND_INS = Path(__file__).parent / "stand_ins"


@pytest.fixture(autouse=True)
def stand_ins(monkeypatch):
    monkeypatch.chdir(STAND_INS)
    monkeypatch.syspath_prepend(STAND_INS / "games")
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    yield
    pool.close_pools()


def relay(timeout=60, **options):
    return make_env(
        "pettingzoo", task="relay", options=options, timeout=timeout, horizon=options.get("Steps", 6)
    )


@quick
def play(env, actions):
    """Episodes [E] of actions [E, T, N]: the last states, and time steps [E, 1 + T]."""

    def episode(key, actions):
        state, first = env.reset(key)
        state, rest = jax.lax.scan(lambda state, joint: env.step(key, state, joint), state, actions)
        return state, jax.tree.map(lambda a, b: jnp.concatenate([a[None], b]), first, rest)

    return jax.vmap(episode)(jax.random.split(KEY, len(actions)), actions)


def test_a_pettingzoo_task_arrives_with_its_masks_deaths_state_and_time_limit():
    env = make_env("pettingzoo", task="relay", options={"Steps": 7})
    assert (env.n_agents, env.n_actions, env.episode_length) == (2, 4, 7)
    ts = jax.device_get(play(env, np.ones((3, 7, 2), np.int32))[1])
    cues = ts.global_state[..., :2]
    assert (ts.obs[..., 0, 0] == 1_000 * cues[..., 0]).all() and (ts.obs[..., 0, 1] == np.arange(8)).all()
    assert (ts.obs[:, :4, 1] == np.eye(4)[cues[:, :4, 1].astype(int)]).all()
    assert (ts.alive[..., 0]).all() and (ts.alive[..., 1] == (np.arange(8) < 4)).all()
    assert ts.action_mask[0, 0].tolist() == [[True, True, False, False]] * 2
    assert ts.action_mask[0, 5, 1].tolist() == [True, False, False, False]
    assert (ts.reward[:, 1:] == (cues * ts.alive)[:, :-1]).all()
    assert not ts.terminated.any() and (ts.truncated == (np.arange(8) == 7)).all()
    assert (ts.metrics["team_return"][:, -1] == ts.reward.sum((1, 2))).all()
    assert len(set(ts.obs[:, 0, 0, 2])) == 3
    jaxdsa.check_env(env)


def test_gymnasiums_own_limit_is_a_truncation_and_an_earlier_end_a_termination():
    env = make_env("gymnasium", task="relay:Pair-v0")
    assert (env.n_agents, env.n_actions, env.episode_length) == (2, 4, 5)
    ts = jax.device_get(play(env, np.array([[[2, 2]] * 5, [[1, 0], [3, 1]] + [[0, 0]] * 3], np.int32))[1])
    assert ts.truncated[0].tolist() == [False] * 5 + [True] and not ts.terminated[0].any()
    assert ts.terminated[1].argmax() == 2 and ts.reward[0, 1].tolist() == [1, 2]
    assert ts.obs[0, 5].tolist() == [[5, 0], [1, 0]] and ts.obs[1, 1, 1].tolist() == [0, 1]
    assert ts.action_mask[0, 0].sum(axis=1).tolist() == [4, 3]
    assert (ts.global_state == ts.obs.reshape(2, 6, -1)).all()


def test_a_state_can_be_stepped_again_and_outlives_its_workers(tmp_path):
    env = relay(log=str(tmp_path / "steps"))
    state, _ = play(env, np.zeros((4, 3, 2), np.int32))
    step = quick(jax.vmap(lambda state: env.step(KEY, state, jnp.ones(2, jnp.int32))[1]))
    first = jax.device_get(step(state))
    assert len((tmp_path / "steps").read_text()) == 4 * 4  # nothing was played twice
    again = jax.device_get(step(state))
    pool.close_pools()
    for other in (again, jax.device_get(step(state))):
        jax.tree.map(np.testing.assert_array_equal, first, other)
    assert not first.metrics["lost"].any()


def test_an_episode_that_its_seed_does_not_repeat_is_lost_and_not_continued_as_another():
    env = relay(seeded=False)
    state, before = play(env, np.zeros((4, 3, 2), np.int32))
    pool.close_pools()
    ts = quick(jax.vmap(lambda state: env.step(KEY, state, jnp.ones(2, jnp.int32))[1]))(state)
    assert ts.truncated.all() and ts.metrics["lost"].all() and not ts.weights["return"].any()
    assert (ts.obs == before.obs[:, -1]).all()


@pytest.mark.parametrize("fault", ["die", "hang", "raise"])
def test_a_fault_costs_its_own_episode_and_no_other(fault):
    actions = np.zeros((4, 6, 2), np.int32)
    env = relay(fault=fault, timeout=1 if fault == "hang" else 60)
    sound = jax.device_get(play(env, actions)[1])
    actions[1, 2, 0] = 3
    with warnings.catch_warnings(record=True) as warned:
        warnings.simplefilter("always")
        ts = jax.device_get(play(env, actions)[1])
    assert {"die": "code 3", "hang": "no answer", "raise": "ZeroDivisionError"}[fault] in str(
        warned[0].message
    )
    assert np.argwhere(ts.metrics["lost"]).tolist() == [[1, 3]] and ts.truncated[1, 3]
    assert (ts.obs[[0, 2, 3]] == sound.obs[[0, 2, 3]]).all()


@pytest.mark.filterwarnings("ignore:An episode of")
def test_a_task_that_keeps_failing_stops_the_run_with_its_own_error():
    actions = np.zeros((12, 3, 2), np.int32)
    actions[:, 2, 0] = 3
    with pytest.raises(Exception, match="ZeroDivisionError"):
        jax.block_until_ready(play(relay(fault="raise"), actions))


def test_no_worker_outlives_its_pool():
    jax.block_until_ready(play(relay(), np.zeros((4, 3, 2), np.int32)))
    workers = [each for each in psutil.Process().children() if "jaxdsa.simulators.worker" in each.cmdline()]
    pool.close_pools()
    assert workers and not any(worker.is_running() for worker in workers)


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("pettingzoo", {"task": "relay", "options": {"continuous": True}}, "continuous action space"),
        ("pettingzoo", {"task": "relay", "options": {"steps": 3}}, "unexpected keyword argument 'steps'"),
        ("pettingzoo", {"task": "relay", "options": {"Steps": -1}}, "did not end.*env.horizon"),
        ("pettingzoo", {"task": "relay", "options": {"fault": print}}, "only numbers, text"),
        ("pettingzoo", {"task": "json"}, "no parallel_env"),
        ("pettingzoo", {"task": "absent"}, "No module named 'absent'"),
        ("pettingzoo", {}, "needs a module"),
        ("gymnasium", {"task": "Pendulum-v1"}, "continuous action space"),
        ("smac", {"map": "5s10z", "options": {"log": ""}}, "no map '5s10z'"),
    ],
)
def test_a_task_that_cannot_be_used_is_refused_with_the_reason(name, settings, message):
    with pytest.raises(ConfigError, match=message):
        make_env(name, **settings)


def test_a_file_in_the_current_folder_is_not_imported_in_place_of_an_installed_one(tmp_path, monkeypatch):
    (tmp_path / "gymnasium.py").write_text("raise SystemExit")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.path", [each for each in sys.path if each not in ("", ".")])
    assert make_env("gymnasium", task="CartPole-v1").episode_length == 500


def smac(tmp_path, **options):
    return make_env("smac", map="2m", options={"log": str(tmp_path / "log"), **options})


@pytest.mark.filterwarnings("ignore:An episode of")
def test_smac_tells_a_win_a_defeat_a_time_out_and_a_crash_apart(tmp_path):
    env = smac(tmp_path, crashes=True)
    assert not (tmp_path / "log").exists()  # no game is launched to learn the sizes
    actions = [[[6, 6]] * 6, [[2, 1], [0, 2]] + [[0, 0]] * 4, [[1, 1]] * 6, [[1, 1], [3, 1]] + [[1, 1]] * 4]
    ts = jax.device_get(play(env, np.array(actions, np.int32))[1])
    assert (ts.terminated | ts.truncated).argmax(axis=1).tolist() == [2, 2, 6, 2]
    last = jax.tree.map(lambda leaf: leaf[np.arange(4), [2, 2, 6, 2]].tolist(), ts)
    assert last.terminated == [True, True, False, False] and last.metrics["win_rate"] == [1, 0, 0, 0]
    assert last.metrics["lost"] == [0, 0, 0, 1] and ts.alive[1, 1].tolist() == [False, True]
    assert ts.reward[0, :3].sum(axis=0) == pytest.approx([20, 20])
    # Episodes that are abandoned, or that crashed, leave games whose first episode never ended.
    for _ in range(4):
        jax.block_until_ready(play(env, np.ones((4, 1, 2), np.int32)))
    pool.close_pools()
    log = (tmp_path / "log").read_text().splitlines()
    assert set(log) == {"launch", "close"} and log.count("launch") == log.count("close")


def test_a_learner_wins_on_smac_with_few_games_and_breaks_no_rule(tmp_path):
    env = smac(tmp_path)
    result = jaxdsa.train(KEY, env, make_method("vdn", env, hidden=16), 3_000, eval_episodes=10)
    assert result.evaluation["win_rate"] == 1 and result.evaluation["return"] == pytest.approx(20)
    log = (tmp_path / "log").read_text().splitlines()
    assert set(log) == {"launch"} and len(log) <= 8


def test_a_run_of_the_users_own_task_is_stored_and_needs_leave_to_import_it(tmp_path, monkeypatch):
    shutil.copy(STAND_INS / "relay.py", tmp_path / "my_relay.py")
    monkeypatch.chdir(tmp_path)
    task = "env=pettingzoo", "env.task=my_relay", "env.options={Steps: 5, log: null}"
    results = jaxdsa.run(*task, "method=ippo", "method.hidden=16", "steps=3000", "n_seeds=2", out="run")
    assert (results.runs["eval_team_return"] > 8.5).all() and (results.runs["eval_length"] == 5).all()
    assert "Steps: 5" in Path("run/config.yaml").read_text() and Path("run/report.html").exists()

    (tmp_path / "my_relay.py").unlink()
    with pytest.raises(ConfigError, match="--allow-import my_relay"):
        jaxdsa.load_policy("run", "seed=0")
    with pytest.warns(UserWarning, match="Using the copy"):
        policy = jaxdsa.load_policy("run", "seed=0", allow_import=["my_relay"])
    state, ts = policy.env.reset(KEY)
    _, actions = policy.act(KEY, policy.reset(KEY), ts)
    assert policy.env.step(KEY, state, actions)[1].reward.tolist() == [1, 1]

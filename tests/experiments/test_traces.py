"""Training on a recording."""

from pathlib import Path

import jax
import numpy as np
import pytest

import jaxdsa
from jaxdsa import ConfigError, make_env
from jaxdsa.analysis import captions
from jaxdsa.analysis.study import studies
from jaxdsa.envs.spectrum import SpectrumAccess
from jaxdsa.experiments import api
from jaxdsa.experiments.config.write import yaml_bytes
from jaxdsa.experiments.policies import rescore
from jaxdsa.traces import Trace, convert, save_trace
from jaxdsa.traces.summary import MIN_SLOTS_TO_TRAIN
from tests.envs.spectrum.play import play
from tests.experiments.helpers import plan_of, write

DATA = Path(__file__).parents[3] / "shared" / "data"
needs_data = pytest.mark.skipif(not DATA.is_dir(), reason="the public recordings are absent")
SHORT = ("method=greedy", "env.n_agents=1", "env.episode_length=10", "steps=480", "n_seeds=2")


def saved(name, busy):
    save_trace(name, Trace(np.asarray(busy, bool)))
    return name


def changing_sides(name="day.npz"):
    """Channel 0 is free for three quarters of the recording, and then channel 1."""
    return saved(name, [[0, 1]] * 60 + [[1, 0]] * 20)


def test_training_and_evaluation_replay_their_own_stretches_in_order_and_evenly():
    numbered = saved("numbered.npz", np.arange(40)[:, None] >> np.arange(9) & 1)
    env = make_env("dsa", trace=numbered, n_agents=1, episode_length=10)
    assert env.n_channels == 9
    jaxdsa.check_env(env)
    for form, slots in ((env, range(30)), (env.for_evaluation(), range(30, 40))):
        seen = play(form, [0], episodes=3_000)[0].busy @ (1 << np.arange(9))
        assert (np.diff(seen) % len(slots) == 1).all() and set(seen.flat) == set(slots)
        assert np.bincount(seen.ravel())[slots] == pytest.approx(seen.size / len(slots), rel=0.1)


def test_scores_and_exact_values_come_from_the_held_out_stretch():
    results = jaxdsa.run(
        f"env.trace={changing_sides()}", *SHORT, "method.alpha=0.001", "method.epsilon=0", out="a"
    )
    assert (results.runs["train_ack_rate"] == 1).all() and (results.runs["eval_ack_rate"] == 0).all()
    (setting,) = results.settings.values()
    assert [values["ack_rate"] for values in setting["exact"].values()] == [0.5, 1, 1]
    whole = make_env("dsa", trace="day.npz", n_agents=1, episode_length=10, held_out=0)
    assert whole.exact_values()["Best fixed assignment"]["ack_rate"] == 0.75


def test_captions_say_what_no_rows_name_does():
    results = jaxdsa.run(f"env.trace={changing_sides()}", *SHORT, out="a")
    next(iter(results.settings.values()))["method"]["cost_limit"] = 0.15
    caption = " ".join(captions.protocol(studies(results)[0], "eval"))
    for fact in ("Task: 1 user, 2 channels", "the last 25% of the trace", "within 0.15: greedy"):
        assert fact in caption


def test_a_run_is_identified_by_the_content_of_its_trace(started):
    jaxdsa.run(f"env.trace={changing_sides()}", *SHORT, out="a")
    Path("day.npz").rename("moved.npz")
    jaxdsa.run("env.trace=moved.npz", *SHORT, out="a")
    assert len(started) == 1

    saved("moved.npz", [[0, 0]] * 80)
    with pytest.raises(ConfigError, match=r"other results.*env\.trace"):
        jaxdsa.run("env.trace=moved.npz", *SHORT, out="a")
    trained = api.resume("a").runs["eval_ack_rate"]  # on the folder's own copy
    again = rescore.evaluate(Path("a"), [], Path("same")).runs["eval_ack_rate"]
    assert len(started) == 1 and again.tolist() == trained.tolist() and (trained < 1).all()
    assert (rescore.evaluate(Path("a"), ["env.trace=moved.npz"], Path("b")).runs["eval_ack_rate"] == 1).all()


def test_a_sweep_over_traces_of_different_widths_resumes():
    plan = plan_of(f"env.trace={changing_sides()},{saved('wide.npz', [[0] * 3] * 80)}", *SHORT)
    Path("config.yaml").write_bytes(yaml_bytes(plan.config))
    assert plan_of("config.yaml").digest == plan.digest


def test_policies_are_scored_on_all_of_an_unseen_trace_and_never_on_what_trained_them():
    jaxdsa.run("env.n_channels=2", "env.p_on=0.1", *SHORT, out="chain")
    (setting,) = rescore.evaluate(
        Path("chain"), [f"env.trace={changing_sides()}"], Path("b")
    ).settings.values()
    assert setting["exact"]["Best fixed assignment"]["ack_rate"] == 0.75

    jaxdsa.run("env.trace=day.npz", *SHORT, out="recorded")
    for share in (0, 0.5):
        with pytest.raises(ConfigError, match="slots that were trained on"):
            rescore.evaluate(Path("recorded"), [f"env.held_out={share}"], Path("c"))
    assert plan_of("env.trace=day.npz", "start_from=recorded", *SHORT).settings[0].record.held_out
    with pytest.raises(ConfigError, match=r"now holds out. Use env.held_out=0.25 or less"):
        plan_of("env.trace=day.npz", "env.held_out=0.5", "start_from=recorded", *SHORT)


def test_a_population_is_not_ranked_on_the_held_out_stretch():
    env = make_env("dsa", trace=changing_sides(), n_agents=1, episode_length=10)
    method = jaxdsa.make_method("greedy", env, alpha=0.001, rollout_length=10)
    # A small ε is best on the training stretch, and a large one on the held-out.
    result = jaxdsa.pbt(jax.random.key(0), env, method, 200, size=8, rounds=1, episodes=16, epsilon=(0, 1))
    assert result.settings["epsilon"] < 0.3 and result.evaluation["ack_rate"] < 0.3


def test_a_subclass_can_name_its_trace():
    class Lab(SpectrumAccess):
        trace = changing_sides()

    assert make_env(Lab, episode_length=10).n_channels == 2


def test_a_rewritten_trace_is_not_served_from_a_compiled_program():
    first_slot = jax.jit(lambda env: env.reset(jax.random.key(0))[0].busy)
    for busy in (True, False):
        assert first_slot(make_env("dsa", trace=saved("same.npz", [[busy]] * 480))) == busy


def test_a_trace_is_found_beside_its_config_and_again_on_resume(monkeypatch, tmp_path):
    config = write("project/my.yaml", "env.trace: day.npz\n")
    changing_sides("project/day.npz")
    jaxdsa.run(config, *SHORT, out="a")
    monkeypatch.chdir("a")
    assert set(api.resume(tmp_path / "a").runs["status"]) == {"ok"}


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ((), "too short .* separate stretches: training would get 60 and evaluation 20"),
        (("env.held_out=0",), "too short .* for training"),
        (("env.episode_length=10", "env.n_channels=8"), "has 2 channels"),
        (("env.episode_length=10", "env.p_on=0.1"), "p_on belongs to the Markov"),
        (("env.episode_length=10", "env.correlation=1"), "replaces the occupancy"),
    ],
)
def test_what_does_not_fit_a_trace_is_refused(words, message):
    with pytest.raises(ConfigError, match=message):
        plan_of(f"env.trace={changing_sides()}", "method=greedy", *words)


def test_the_command_warns_of_exactly_the_traces_that_the_task_refuses():
    make_env("dsa", trace=saved("long.npz", [[0]] * MIN_SLOTS_TO_TRAIN))
    with pytest.raises(ConfigError, match="too short"):
        make_env("dsa", trace=saved("short.npz", [[0]] * (MIN_SLOTS_TO_TRAIN - 1)))


@needs_data
def test_the_known_values_of_the_802_15_4_trace():
    convert(DATA / "anrg_real_data_trace.csv", one_means="free", channels="2,3,4,7,10-13", out="anrg.npz")
    exact = make_env("dsa", trace="anrg.npz", n_agents=1, held_out=0).exact_values()
    assert [values["ack_rate"] for values in exact.values()] == pytest.approx(
        [0.40096, 0.53596, 0.97038], abs=1e-5
    )


def test_the_missing_share_is_the_stretchs_own_where_the_file_knows_it():
    busy, missing = np.ones((40, 4), bool), np.zeros((40, 4), bool)
    missing[30:, 0] = True
    save_trace("where.npz", Trace(busy, missing=missing))
    save_trace("count.npz", Trace(busy, n_missing=10))
    where, count = (
        make_env("dsa", trace=name, episode_length=5).trace for name in ("where.npz", "count.npz")
    )
    assert [where.missing_share(slots) for slots in (range(30), range(30, 40))] == [0, 0.25]
    assert count.missing_share(range(30)) == 1 / 16 and count.digest == where.digest


@pytest.mark.parametrize(("gap", "use"), [(slice(60, 80), "evaluation"), (slice(5, 40), "training")])
def test_a_stretch_that_is_mostly_gaps_is_refused_and_the_advice_works(gap, use):
    levels = np.full((80, 2), -90.0)
    levels[gap] = np.nan
    np.savetxt("gap.csv", levels, delimiter=",")
    convert("gap.csv")
    with pytest.raises(ConfigError, match=f"too few readings for {use}.*--skip-gaps"):
        plan_of("env.trace=gap.npz", *SHORT)
    convert("gap.csv", skip_gaps=True)
    exact = make_env("dsa", trace="gap.npz", n_agents=1, episode_length=10).exact_values()
    assert exact["Random"]["ack_rate"] == 1


def test_a_stretch_needs_an_episode_of_readings():
    missing = np.arange(80)[:, None] >= 75
    save_trace("end.npz", Trace(missing, missing=missing))
    make_env("dsa", trace="end.npz", episode_length=15)
    with pytest.raises(ConfigError, match="15 slots have any"):
        make_env("dsa", trace="end.npz", episode_length=16)

"""`jaxdsa.report`, on the results of one cheap method and one class of a notebook's."""

import functools
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

import jaxdsa
from jaxdsa import ConfigError
from jaxdsa.analysis.captions import conditions
from jaxdsa.analysis.study import studies
from jaxdsa.compute.job import Job
from jaxdsa.experiments import api, unbatch
from jaxdsa.experiments.policies.rescore import evaluate
from tests.experiments.helpers import snapshot
from tests.probes import LEARNERS

ENV = jaxdsa.make_env("dsa", n_agents=3, n_channels=2, episode_length=10)
GREEDY = jaxdsa.make_method("greedy", ENV)
report = functools.partial(jaxdsa.report, quiet=True)


@jax.jit
def grid(keys, alphas, p_ons):
    """The reference experiment, as [p_on, key, alpha]."""

    def one(p_on, key, alpha):
        return jaxdsa.train(key, ENV.replace(p_on=p_on), GREEDY.replace(alpha=alpha), 480, eval_episodes=2)

    over_alphas = jax.vmap(one, (None, None, 0))
    return jax.vmap(jax.vmap(over_alphas, (None, 0, None)), (0, None, None))(p_ons, keys, alphas)


def trained(seeds=(7, 1, 4), alphas=(0.1, 0.5), p_ons=(0.3, 0.1)):
    return grid(jax.vmap(jax.random.key)(jnp.array(seeds)), jnp.array(alphas), jnp.array(p_ons))


def part(result, *index):
    return jax.tree.map(lambda leaf: leaf[index], result)


def test_a_batch_gives_the_tables_of_the_same_experiment_run_by_the_command(reference):
    results = report(part(trained(), 0))
    assert results.swept == ["method.alpha"] and results.directory.parent == Path("runs")
    for name in ("runs", "summary"):
        ours, theirs = (
            getattr(each, name).drop(columns=["run", "setting"], errors="ignore")
            for each in (results, reference)
        )
        pd.testing.assert_frame_equal(ours, theirs, rtol=1e-4)
        pd.testing.assert_frame_equal(getattr(jaxdsa.load(results.directory), name), getattr(results, name))
    assert conditions(studies(results)[0]) == conditions(studies(reference)[0])
    assert len(results.curves) == len(reference.curves) and len(results.episodes) == 2


def test_every_run_of_a_nested_batch_keeps_its_settings_seed_and_scores():
    result = trained()
    runs = report(result).runs.set_index(["env.p_on", "seed", "method.alpha"])
    order = pd.MultiIndex.from_product([(0.3, 0.1), (7, 1, 4), (0.1, 0.5)])
    assert len(runs) == 12
    np.testing.assert_array_equal(runs.eval_throughput[order], result.evaluation["throughput"].ravel())


def test_equal_keys_are_paired_and_no_run_is_made_up():
    first, second = trained(seeds=(1, 10**6, 10**7)), trained(seeds=(10**7, 2, 2))
    results = report({"a": part(first, 0, slice(None), 0), "b": part(second, 0, slice(None), 1)})
    a, b = results.runs.groupby("method_label").seed.agg(list)
    assert (a[0], b[1], a[2]) == (1, 2, b[0]) and len({*a, *b}) == 4
    assert results.runs.status.tolist() == ["ok"] * 5 and not results.swept


def test_tasks_of_two_results_are_not_taken_for_one():
    results = report({"a": part(trained(), 0, 0, 0), "b": part(trained(), 1, 0, 0)})
    assert [condition.name for condition in studies(results)[0].conditions] == [
        "dsa p_on=0.3",
        "dsa p_on=0.1",
    ]


def test_a_notebooks_classes_a_population_and_an_early_finish():
    class Game(type(jaxdsa.make_env("matrix"))):
        pass

    class Biased(jaxdsa.Method):
        odds: float = jaxdsa.setting(0.5, "Of action 1.", above=0, high=1)
        link: object = jaxdsa.setting(jnp.tanh, "A function.")
        rollout_length = 4

        def act(self, key, env, params, memory, view, clock):
            return jaxdsa.Decision(None, jnp.int32(jax.random.bernoulli(key, self.odds, (2,))))

    keys = jax.random.split(jax.random.key(0))
    searched = jax.vmap(lambda key: jaxdsa.pbt(key, Game(), Biased(), 8, size=2, rounds=1, odds=(0.1, 0.9)))(
        keys
    )
    early = jax.jit(lambda key: jaxdsa.finish(jaxdsa.step(jaxdsa.init(key, Game(), Biased(), 40))))(keys[0])
    results = report({"searched": searched, "early": early})
    assert results.swept == ["steps"] and results.runs.steps_taken.tolist() == [16, 16, 4]
    np.testing.assert_array_equal(results.runs.winner_odds[:2], searched.settings["odds"])
    assert results.curves.steps.tolist() == [4, 8, 4, 8, 4]
    assert "Best of a population of 2" in " ".join(conditions(studies(results)[0]))


@pytest.mark.parametrize("preset", ["tuned", "paper"])
def test_a_built_in_learner_is_recognised(preset):
    for name in (*LEARNERS, *["adhoc"] * (preset == "tuned")):  # its two presets are the same
        job = Job(ENV, jaxdsa.make_method(name, ENV, preset).replace(lr=0.0123), 1)
        names = unbatch._names(job, None)
        assert (names["method"], names["preset"]) == (name, jaxdsa.methods.preset_used(name, ENV, preset))


def test_only_its_own_folder_is_replaced_and_nothing_trains_in_it(finished):
    Path("mine").mkdir()
    Path("mine/notes.txt").write_text("mine")
    before = snapshot(".")
    for out in (finished, "mine", "mine/notes.txt"):
        with pytest.raises(ConfigError, match="Choose another"):
            report(trained(), out)
    assert snapshot(".") == before

    report(trained(), "a")
    report(part(trained(), 0, 0, 0), "a")
    assert len(jaxdsa.load("a").runs) == 1
    commands = [
        lambda: api.resume("a"),
        lambda: evaluate(Path("a"), [], Path("b")),
        lambda: jaxdsa.run("method=greedy", out="a"),
    ]
    for command in commands:
        with pytest.raises(ConfigError, match=r"jaxdsa\.report"):
            command()


def test_what_cannot_be_reported_is_refused():
    result = trained()
    same_keys = result._replace(run=result.run._replace(key=0 * result.run.key))
    cases = {
        "whole": result.evaluation,
        "by label": {},
        "same key": same_keys,
        "1 to": part(result, slice(0)),
    }
    for message, given in cases.items():
        with pytest.raises(ConfigError, match=message):
            report(given)
    assert not Path("runs").exists()

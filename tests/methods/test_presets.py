import pytest

import jaxdsa
from jaxdsa import ConfigError, make_env, make_method
from jaxdsa.methods import METHODS, preset_used
from jaxdsa.methods.presets import TABLES
from jaxdsa.settings import declarations, values
from tests.test_release import RELEASE

DSA = make_env("dsa")


def every_setting(cls):
    declared = declarations(cls())
    parts = [{key: part()} for key, each in declared.items() for part in (each.parts or {}).values()]
    return set(declared).union(*(declarations(cls(**chosen)) for chosen in parts))


def test_every_key_of_a_preset_is_a_setting():
    """`make_method` drops the others in silence, so that presets can be shared and a part replaced."""
    for table in (table for family in TABLES.values() for table in family.values()):
        for key, layer in table.items():
            cls = METHODS[key].cls if isinstance(key, str) else key[0] if isinstance(key, tuple) else key
            for env in (DSA, make_env("dsa", reward="fair"), make_env("dsa", n_agents=1)):
                assert (layer(env) if callable(layer) else layer).keys() <= every_setting(cls), key
    for row in METHODS.values():
        assert row.settings.keys() <= every_setting(row.cls)


def test_a_trace_with_queues_gets_the_layers_of_both():
    def chosen(**settings):
        method = make_method("mappo", make_env("dsa", episode_length=20, **settings))
        return method.gamma, method.entropy

    trace = {"trace": RELEASE / "scan.npz"}
    assert [chosen(), chosen(**trace), chosen(arrival_rate=0.3)] == [(0, 0.003), (0, 0.03), (0.8, 0.003)]
    assert chosen(**trace, arrival_rate=0.3) == (0.8, 0.03)
    assert chosen(**trace, switch_cost=0.2) == (0.8, 0.06)


class Mine(jaxdsa.QLearner):
    hidden = 12
    anneal_more: float = jaxdsa.setting(2.0, "")


class Heir(Mine):
    network = "min_gru"


class FarSighted(jaxdsa.QLearner):
    double_q = False


@pytest.mark.parametrize("task", ["dsa", "pass"])
def test_a_subclass_keeps_its_parents_presets_and_its_own_defaults(task):
    env = make_env(task)
    assert values(make_method(Mine, env)) == values(make_method("vdn", env, hidden=12)) | {"anneal_more": 2}
    assert make_method(Heir, env).hidden == 12 and make_method(Heir, env).window == 8
    general = values(make_method("vdn", env, "defaults", hidden=12))
    assert values(make_method(Mine, env, "defaults")) == general | {"anneal_more": 2}


def test_a_subclass_whose_default_the_preset_would_silence_is_refused():
    with pytest.raises(ConfigError, match="Set gamma too"):
        make_method(FarSighted, DSA)


def test_a_method_without_layers_says_that_it_has_its_defaults():
    found = [preset_used("mappo", make_env(task), "tuned") for task in ("pass", "matrix")]
    assert found == ["tuned", "defaults"]


def test_paper_gives_a_learner_its_declared_defaults_where_no_paper_has_settings():
    env = make_env("pass")
    assert preset_used("vdn", make_env("matrix"), "paper") == "paper"
    raw = {"normalize_inputs": False, "normalize_rewards": False}
    assert make_method(jaxdsa.ActorCritic, env, "paper") == jaxdsa.ActorCritic(**raw)

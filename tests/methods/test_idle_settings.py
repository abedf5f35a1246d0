import pytest

from jaxdsa import ConfigError, make_env, make_method

ENV = make_env("dsa")


@pytest.mark.parametrize(("name", "setting"), [("mappo", {"td_lambda": 0.5}), ("vdn", {"double_q": False})])
def test_a_setting_that_the_presets_gamma_would_silence_is_refused(name, setting):
    with pytest.raises(ConfigError, match="Set gamma too"):
        make_method(name, ENV, **setting)
    for fixed in ({"gamma": 0.5}, {"gamma": 0.0}, {"preset": "paper"}):
        make_method(name, ENV, **setting, **fixed)


@pytest.mark.parametrize("core", ["gru", "min_gru"])
def test_a_recurrent_core_never_learns_from_single_steps(core):
    with pytest.raises(ConfigError, match="window=8"):
        make_method("vdn", ENV, network=core, window=1)
    usual, recurrent = make_method("vdn", ENV), make_method("vdn", ENV, network=core)
    assert (usual.window, usual.batch_size, recurrent.window, recurrent.batch_size) == (1, 64, 8, 8)
    assert make_method("vdn", ENV, network=core, batch_size=5).batch_size == 5

import pytest

from jaxdsa import ConfigError, make_env, make_method

ENV = make_env("dsa")


@pytest.mark.parametrize(("name", "setting"), [("mappo", {"td_lambda": 0.5}), ("vdn", {"double_q": False})])
def test_a_setting_that_the_presets_gamma_would_silence_is_refused(name, setting):
    with pytest.raises(ConfigError, match="Set gamma too"):
        make_method(name, ENV, **setting)
    for fixed in ({"gamma": 0.5}, {"gamma": 0.0}, {"preset": "paper"}):
        make_method(name, ENV, **setting, **fixed)


def test_a_gru_on_single_steps_is_refused():
    with pytest.raises(ConfigError, match="window=8"):
        make_method("vdn", ENV, network="gru")
    assert make_method("vdn", ENV, network="gru", window=8).network == "gru"

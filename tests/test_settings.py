import copy

import jax
import numpy as np
import pytest
import yaml

from jaxdsa import ConfigError, Core, make_env, make_method
from jaxdsa.envs import ENVS
from jaxdsa.envs.adapters.hosted import HostedTask
from jaxdsa.methods import METHODS, PRESETS
from jaxdsa.settings import Settings, build, declarations, part, read, setting, values


class Filter(Settings):
    pass


class LowPass(Filter):
    cutoff: float = setting(1.0, "", above=0)
    taps: int = setting(4, "", low=1)


class Notch(Filter):
    depth: float = setting(3.0, "")


class Comb(Filter):
    teeth: int = setting(2, "")


class Receiver(Settings):
    gain: float = setting(0.5, "", low=0, high=1)
    taps: int = setting(8, "", low=1, high=10**6)
    limit: float | None = setting(None, "", above=0, static=False)
    muted: bool = setting(False, "")
    mode: str = setting("am", "", choices=("am", "sideband"))
    bands: tuple[int, ...] = setting((1, 2), "")
    filter: Filter = part("low_pass", "", {"low_pass": LowPass, "notch": Notch})


def receiver(preset=None, **given):
    return build(Receiver, "receiver", given, preset)


@pytest.mark.parametrize(
    ("name", "raw", "value"),
    [
        ("gain", "1e-3", 0.001),
        ("gain", 1, 1.0),
        ("gain", 0, 0.0),
        ("gain", np.float32(0.25), 0.25),
        ("taps", "1e6", 1_000_000),
        ("taps", "24_000", 24_000),
        ("taps", np.int64(3), 3),
        ("limit", "None", None),
        ("limit", "2", 2.0),
        ("muted", "true", True),
        ("muted", "False", False),
        ("mode", " SideBand", "sideband"),
        ("bands", ["3", 4], (3, 4)),
        ("cutoff", "2.5", 2.5),
    ],
)
def test_values_get_their_declared_type(name, raw, value):
    found = read(receiver(**{name: raw}), name)
    assert (found, type(found)) == (value, type(value))


@pytest.mark.parametrize(
    ("name", "raw", "message"),
    [
        ("gain", 1.01, "gain is 1.01, but must be at most 1"),
        ("gain", -0.01, "at least 0"),
        ("limit", 0, "above 0"),
        ("limit", 1e39, "at most"),
        ("gain", "nan", "finite"),
        ("gain", "fast", "gain cannot be 'fast'"),
        ("gain", True, "must be a number"),
        ("gain", None, "gain cannot be None"),
        ("gain", [0.1, 0.2], "gain cannot be"),
        ("taps", 1.5, "taps cannot be 1.5"),
        ("muted", "maybe", "muted cannot be"),
        ("filter_taps", 0, "filter_taps is 0"),
        ("gian", 1, "Did you mean 'gain'"),
        ("cutof", 1, "Did you mean 'cutoff'"),
        ("xyzzy", 1, "Choose from: bands, cutoff"),
        ("depth", 1, "Unknown setting of receiver 'depth'"),
        ("mode", "sidebnad", "Did you mean 'sideband'"),
        ("filter", "noch", "Did you mean 'notch'"),
        ("filter", "pathlib:Path", "subclass of Filter"),
        ("filter", 3, "subclass of Filter"),
    ],
)
def test_bad_values_are_refused_by_name(name, raw, message):
    with pytest.raises(ConfigError, match=message):
        receiver(**{name: raw})


def test_a_parts_settings_count_as_its_owners():
    built = receiver(taps=5, filter_taps=6, cutoff=7)
    assert (built.taps, built.filter) == (5, LowPass(cutoff=7.0, taps=6))
    assert declarations(built)["cutoff"].above == 0


def test_replacing_a_part_keeps_the_rest_of_the_preset():
    preset = {"gain": 0.1, "taps": 2, "cutoff": 9.0}
    assert receiver(preset, filter="notch", taps=3) == Receiver(gain=0.1, taps=3, filter=Notch())
    assert receiver(preset, filter=Comb, teeth=5).filter == Comb(teeth=5)
    assert receiver(preset, filter=LowPass(cutoff=2.0)).filter.cutoff == 2


@pytest.mark.parametrize("chosen", ["notch", f"{__name__}:Comb"])
def test_values_rebuild_an_equal_object_through_yaml(chosen):
    built = receiver(filter=chosen, gain=1e-7, bands=[5], limit=3)
    assert values(built)["filter"] == chosen
    assert receiver(**yaml.safe_load(yaml.safe_dump(values(built)))) == built


@pytest.mark.parametrize("name", METHODS)
def test_a_methods_values_override_any_preset(name):
    env = make_env("dsa")
    for made_with, rebuilt_with in (PRESETS, PRESETS[::-1]):
        method = make_method(name, env, made_with)
        assert make_method(name, env, rebuilt_with, **values(method)) == method


@pytest.mark.parametrize("name", [name for name, cls in ENVS.items() if not issubclass(cls, HostedTask)])
def test_a_tasks_values_rebuild_it(name):
    assert make_env(name, **values(make_env(name))) == make_env(name)


def test_the_callers_dicts_are_unchanged():
    given, preset = {"gain": "0.1", "filter": "notch", "bands": ["1"]}, {"cutoff": 2.0}
    before = copy.deepcopy((given, preset))
    build(Receiver, "receiver", given, preset)
    assert (given, preset) == before


def test_numbers_are_leaves_and_the_rest_fixes_the_program():
    structure = jax.tree.structure(receiver())
    assert jax.tree.structure(receiver(gain=1, cutoff=2)) == structure
    assert jax.tree.structure(receiver(taps=2)) != structure
    assert jax.tree.leaves(receiver(limit=4)) == [0.5, 4.0, 1.0]


def test_replace_takes_tracers_but_no_unknown_name():
    built = receiver()
    batch = jax.vmap(lambda x: built.replace(gain=x, cutoff=2 * x))(np.array([1.0, 5.0]))
    assert (batch.gain.tolist(), batch.filter.cutoff.tolist()) == ([1, 5], [2, 10])
    assert built == receiver()
    with pytest.raises(ConfigError, match="Did you mean 'gain'"):
        built.replace(gian=1)


class Cascade(Filter):
    first: Filter = part("low_pass", "", {"low_pass": LowPass, "notch": Notch})
    second: Filter = part("low_pass", "", {"low_pass": LowPass, "notch": Notch})


def test_parts_nest_and_a_setting_takes_its_path_only_if_its_name_is_shared():
    built = receiver(filter=Cascade, second="notch", cutoff=5, depth=6, filter_first_taps=7)
    assert built.filter == Cascade(first=LowPass(cutoff=5.0, taps=7), second=Notch(depth=6.0))
    assert receiver(**values(built)) == built and jax.tree.leaves(built) == [0.5, 5.0, 6.0]
    twins = receiver(filter=Cascade, filter_second_cutoff=9)
    assert "cutoff" not in declarations(twins) and twins.filter.second.cutoff == 9


class Annealing(Core):
    anneal: float = setting(7.0, "")
    fixed: float = setting(1.0, "", static=True)

    def step(self, carry, features):
        return None, self.anneal * features


def test_a_network_parts_floats_are_leaves_and_it_takes_no_name_from_a_built_in_part():
    env = make_env("dsa")
    one, two = (make_method("vdn", env, network=Annealing, network_anneal=value) for value in (1, 2))
    assert (one.exploration.anneal, one.network.anneal) == (make_method("vdn", env).exploration.anneal, 1)
    leaves, structure = jax.tree.flatten(two)
    assert structure == jax.tree.structure(one) != jax.tree.structure(one.replace(fixed=2.0))
    assert jax.tree.unflatten(structure, leaves) == two != one
    assert jax.jit(lambda method: method.network.anneal).lower(two).compile()(one) == 1

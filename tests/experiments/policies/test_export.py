import json
import shutil
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pytest
from typer.testing import CliRunner

import jaxdsa
from jaxdsa.cli import app
from jaxdsa.compute.job import Job, policy_template
from jaxdsa.envs.spectrum import SpectrumAccess
from jaxdsa.experiments.runner.batches import by_path
from jaxdsa.store import checkpoints
from jaxdsa.store.outcomes import read_outcomes
from jaxdsa.training.rollout import play, reset_env
from tests.experiments.helpers import TINY_TASK, snapshot
from tests.manual import examples
from tests.probes import KEY, quick

onnx = pytest.importorskip("onnx")
pytest.importorskip("onnxruntime")

EPISODES = 3
WITHOUT_JAX = """
import sys
sys.modules.update(dict.fromkeys(["jax", "jaxlib", "flax", "jaxdsa", "onnx"]))
{radio}
played = dict(np.load("played.npz"))
radios = [Radio(sys.argv[1], index) for index in range(played["obs"].shape[1])]
actions = []
for age, *rows in zip(*(played[name] for name in ("age", "obs", "action_mask", "uniform"))):
    for radio in radios if age == 0 else []:
        radio.start_episode()
    actions.append([radio.act(*own) for radio, *own in zip(radios, *rows)])
print(actions)
"""


@pytest.fixture
def frozen():
    return shutil.copytree(Path(__file__).parents[2] / "data" / "run-v1", Path("frozen"))


def export(*arguments):
    return CliRunner().invoke(app, ["export", *map(str, arguments)], catch_exceptions=False)


def actions_of_jaxdsa(directory, run, **winner):
    """Play episodes with a saved policy, and leave what the agents met in played.npz."""
    settings = jaxdsa.load(directory).settings[run.rpartition("-")[0]]
    env = jaxdsa.make_env("dsa", **settings["env"])
    method = jaxdsa.make_method(settings["cells"]["method"], env, **settings["method"] | winner)
    where = read_outcomes(directory).scores.set_index("run").loc[run]
    arrays = checkpoints.load_policies(directory, where["batch"])
    template = policy_template(Job(env, method, settings["cells"]["steps"]))
    leaves = [arrays[name][where["row"]] for name in by_path(template)]
    policy = jax.device_put(jax.tree.unflatten(jax.tree.structure(template), leaves))

    def step(carry, key):
        memory, lane = carry
        chance = method.draw(key, env)
        keys = jax.random.split(key)
        decision, after, outcome = play((keys[0], chance), env, method, policy.params, memory, lane, None)
        fresh = reset_env(keys[1], env, method)
        after = jax.tree.map(lambda new, old: jax.numpy.where(outcome.done, new, old), fresh, after)
        return (decision.memory, after), (lane.view, jax.tree.leaves(chance)[0], decision.actions)

    def episodes():
        keys = jax.random.split(KEY, EPISODES * env.episode_length)
        return jax.lax.scan(step, (policy.memory, reset_env(KEY, env, method)), keys)[1]

    view, uniform, actions = jax.device_get(quick(episodes)())
    assert sum(view.age == 0) == EPISODES
    np.savez("played.npz", age=view.age, obs=view.obs, action_mask=view.action_mask, uniform=uniform)
    return actions.tolist()


def actions_without_jax(path):
    (radio,) = examples("export.md", "Running it")
    command = [sys.executable, "-c", WITHOUT_JAX.format(radio=radio), path]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)


def test_the_winner_of_a_recurrent_population_acts_the_same_without_jax():
    network = ("method.network=gru", "method.window=4", "method.hidden=8", "method.last_action=true")
    # With the preset's gamma of 0 in place of the searched one, this n_step would be refused.
    search = ("pbt.temperature_end=[0.05,0.3]", "pbt.gamma=[0.3,0.6]", "pbt.size=2", "pbt.rounds=2")
    arguments = (*TINY_TASK, "method=vdn_boltzmann", "method.n_step=2", *network, *search, "seeds=5,2")
    run = jaxdsa.run(*arguments, out="a", quiet=True).runs.iloc[1]
    path = jaxdsa.export("a", "seed=2", quiet=True)
    winner = {name: run[f"winner_{name}"] for name in ("temperature_end", "gamma")}
    expected = actions_of_jaxdsa(Path("a"), run["run"], **winner)
    assert actions_without_jax(path) == expected
    assert winner.items() <= json.loads(path.with_suffix(".json").read_text())["method_settings"].items()


def test_a_policy_takes_its_moments_along():
    arguments = (*TINY_TASK, "method=pqn", "preset=defaults", "method.hidden=8", "seeds=5,")
    run = jaxdsa.run(*arguments, out="a", quiet=True).runs.iloc[0]
    (moments,) = jaxdsa.load_policy("a").params["input_statistics"].values()
    assert (moments.count == 480).all() and moments.gain.any()
    expected = actions_of_jaxdsa(Path("a"), run["run"])
    assert actions_without_jax(jaxdsa.export("a", quiet=True)) == expected


def test_a_policy_of_format_1_acts_the_same_without_jax(frozen):
    assert export(frozen, "seed=1", "--out", "p.onnx").exit_code == 0
    expected = actions_of_jaxdsa(frozen, "s76d3ab2ede2083d5-1")
    assert actions_without_jax("p.onnx") == expected


def test_the_terminal_the_metadata_and_the_file_describe_the_inputs(frozen):
    printed = export(frozen).stdout
    (path,) = frozen.glob("exports/*.onnx")
    model, description = onnx.load(path), json.loads(path.with_suffix(".json").read_text())
    assert [(entry.key, json.loads(entry.value)) for entry in model.metadata_props] == [
        ("jaxdsa", description)
    ]
    shapes = {port["name"]: port["shape"][1:] for port in description["inputs"]}
    assert shapes == {"obs": [4], "action_mask": [2], "agent": [], "uniform": []}
    assert [port.name for port in model.graph.input] == list(shapes)
    assert sum(block["width"] for block in description["observation"]) == 4
    meanings = [
        each["meaning"] for part in ("inputs", "outputs", "observation") for each in description[part]
    ]
    assert all(text in printed for text in ("Took seed 0", str(path), *meanings))


@pytest.mark.parametrize(("widths", "starts"), [((1, 0, 3), [0, 1]), ((1, 2), [])])
def test_a_layout_is_given_only_if_it_fits_the_observation(frozen, monkeypatch, widths, starts):
    monkeypatch.setattr(SpectrumAccess, "describe_observation", lambda _: [(n, "\x1b[2J") for n in widths])
    assert "\x1b" not in export(frozen, "--out", "p.onnx").stdout
    assert [block["start"] for block in json.loads(Path("p.json").read_text())["observation"]] == starts


def test_a_label_cannot_choose_the_folder(frozen):
    meta = frozen / "meta.json"
    meta.write_text(meta.read_text().replace('"method_label": "mappo"', '"method_label": "../{x}"'))
    assert jaxdsa.export(frozen, out="models", quiet=True).parent == Path("models")


def test_an_export_replaces_an_earlier_one(frozen):
    for seed in (0, 1):
        jaxdsa.export(frozen, f"seed={seed}", out="p.onnx", quiet=True)
    assert json.loads(onnx.load("p.onnx").metadata_props[0].value)["seed"] == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("method=greedy",), "greedy cannot be exported"),
        (("--out", "mine.onnx"), "mine.onnx exists, and is not from"),
        (("--out", "frozen/meta.onnx"), "meta.json exists, and is not from"),
        (("--out", "frozen/runs.csv"), "ends in .onnx"),
        (("--out", "mine.onnx/p.onnx"), "Cannot write to mine.onnx"),
    ],
)
def test_a_refusal_exits_2_and_changes_nothing(frozen, arguments, message):
    onnx.save(onnx.ModelProto(producer_name="pytorch"), "mine.onnx")
    before = snapshot(".")
    result = export(frozen, *arguments)
    assert result.exit_code == 2 and message in result.stderr
    assert snapshot(".") == before


def test_the_missing_extra_is_named(frozen, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnx", None)
    result = export(frozen)
    assert result.exit_code == 2 and 'pip install ".[onnx]"' in result.stderr

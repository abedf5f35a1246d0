from pathlib import Path

import pytest

from jaxdsa.errors import ConfigError
from jaxdsa.experiments.config.bundled import bundled_configs
from jaxdsa.experiments.config.write import yaml_bytes
from jaxdsa.experiments.runner.schedule import by_shape
from jaxdsa.methods.presets import TABLES
from tests.experiments.helpers import plan_of, rows, write

STUDY = """
    env:
      - {name: dsa, label: small, n_agents: 5, n_channels: 4}
      - {name: dsa, label: dense, n_agents: 50, n_channels: 20, steps: 48_000}
    method: [greedy, vdn, {name: vdn, label: vdn-no-id, agent_id: false, lr: 5e-4}]
    env.p_on: [0.1, 0.3]
    method.lr: 2e-3
    n_seeds: 50
"""


def test_sweeps_multiply_and_skip_the_entries_that_lack_the_setting():
    plan = plan_of("method=greedy,vdn", "env.p_on=0.1,0.3", "method.lr=1e-3,3e-3")
    assert plan.swept == ["env.p_on", "method.lr"]
    assert [(row["env.p_on"], row["method"], row["method.lr"]) for row in rows(plan)] == [
        (p_on, *method) for p_on in (0.1, 0.3) for method in [("greedy", None), ("vdn", 1e-3), ("vdn", 3e-3)]
    ]
    assert [len(group) for group in by_shape(plan.settings)] == [2, 4]


def test_later_layers_win():
    def rates(*overrides):
        plan = plan_of(write("study.yaml", STUDY), *overrides)
        return {s.record.cells.method_label: s.record.method.get("lr") for s in plan.settings}

    assert rates() == {"greedy": None, "vdn": 2e-3, "vdn-no-id": 5e-4}
    assert rates("method.lr=0.25") == {"greedy": None, "vdn": 0.25, "vdn-no-id": 0.25}
    assert rates("method=VDN,vdn-no-id") == {"vdn": 2e-3, "vdn-no-id": 5e-4}
    assert {(row["env_label"], row["steps"]) for row in rows(plan_of("study.yaml"))} == {
        ("small", 24_000),
        ("dense", 48_000),
    }
    assert plan_of("study.yaml", "seeds=42,4294967295").seeds == [42, 2**32 - 1]


def test_spellings_of_one_experiment_give_one_plan():
    clean = plan_of("method=greedy", "steps=100000", "seeds=0", "method.alpha=0.001")
    path = write("a.yaml", "Method: GREEDY\nsteps: 1e5\nENV: [DSA]\nn_seeds: 1\nmethod.Alpha: [1e-3]\n")
    assert plan_of(path).digest == clean.digest
    assert plan_of(path, "steps=100_000").digest == clean.digest
    assert plan_of(path, "steps=100001").default_directory != plan_of(path).default_directory


def test_in_a_file_the_outermost_list_sweeps():
    path = write("a.yaml", "env: matrix\nmethod: random\nenv.payoff: [[[1, 0], [0, 2]]]\n")
    (setting,) = plan_of(path).settings
    assert setting.record.env["payoff"] == [[1, 0], [0, 2]]
    assert plan_of("env=matrix", "method=random", "env.payoff=[[1,0],[0,2]]").settings[0].id == setting.id


def test_equal_settings_under_two_labels_keep_both_rows_and_a_label_is_no_part_of_a_run():
    plan = plan_of(write("a.yaml", "method: [{name: greedy, label: 'no'}, {name: greedy, label: 1e3}]"))
    assert [row["method_label"] for row in rows(plan)] == ["no", "1e3"]
    assert plan.settings[0].id == plan_of("method=greedy").settings[0].id != plan.settings[1].id


def test_a_method_without_presets_runs_once_and_says_defaults():
    plan = plan_of("env=matrix", "method=random,vdn", "preset=paper,tuned")
    assert [row["preset"] for row in rows(plan)] == ["defaults", "paper", "defaults"]


def test_a_population_searches_the_methods_that_have_the_setting():
    plan = plan_of("method=greedy,vdn", "pbt.lr=[1e-4,1e-2]", "pbt.size=4,6")
    greedy, *populations = plan.settings
    assert greedy.job.pbt is None and [row["pbt.size"] for row in rows(plan)] == [None, 4, 6]
    assert [row["steps_taken"] for row in rows(plan)] == [24_000, 4 * 24_000, 6 * 24_000]
    assert populations[0].job.pbt.ranges == (("lr", 1e-4, 1e-2),)
    path = write("a.yaml", "method: [greedy, {name: vdn, pbt: {size: [4, 6], lr: [[1e-4, 1e-2]]}}]")
    assert plan_of(path).digest == plan.digest


@pytest.mark.parametrize(
    "arguments",
    [
        ("study.yaml",),
        ("dsa-paper/density", "method=greedy,vdn"),
        ("dsa-study/ablation", "method=qmix,mappo"),
        ("env=dsa,matrix", "method=random,qmix", "preset=paper,tuned", "steps=24000,48000", "seeds=5,3"),
        ("method=vdn,mappo", "method.mixer=vdn,qmix", "method.gamma=0,0.5", "env.idle_action=true,false"),
        ("env=matrix", "method=greedy", "env.payoff=[[1,0],[0,1e-5]]", "checkpoint_seconds=5"),
        ("method=greedy,vdn", "pbt.lr=[1e-4,1e-2],[0.1,1]", "pbt.gamma=[0,0.9]", "pbt.size=3"),
    ],
)
def test_the_resolved_config_repeats_the_plan_after_presets_change(arguments, monkeypatch):
    write("study.yaml", STUDY)
    plan = plan_of(*arguments)
    Path("config.yaml").write_bytes(yaml_bytes(plan.config))
    for layer in (
        layer for family in TABLES.values() for table in family.values() for layer in table.values()
    ):
        if not callable(layer):
            monkeypatch.setitem(layer, "lr", 0.123)
    again = plan_of("config.yaml")
    assert (again.digest, rows(again), again.config) == (plan.digest, rows(plan), plan.config)


@pytest.mark.parametrize(
    "arguments",
    [
        "method=vdn env.reward=rate,fair",
        "method=mappo,greedy env.switch_cost=none,0.1 env.p_on=0.1,[0.1,0.2] env.n_channels=2",
        "method=mappo env.arrival_rate=0.2 env.n_agents=4,10 preset=paper,tuned",
        "method=vdn env.slot_counter=none,10 steps=24000",
    ],
)
def test_the_resolved_config_repeats_a_sweep_that_changes_budget_or_presets(arguments):
    plan = plan_of(*arguments.split())
    Path("config.yaml").write_bytes(yaml_bytes(plan.config))
    again = plan_of("config.yaml")
    assert (again.digest, rows(again), again.config) == (plan.digest, rows(plan), plan.config)


def test_variants_choose_cases_and_each_keeps_its_row():
    cases = "[{when: {variant: Slow}, alpha: 0.01}]"
    path = write("a.yaml", f"method: {{name: greedy, cases: {cases}}}\nvariant: [plain, Slow, same, again]")
    plan = plan_of(path)
    assert [row["variant"] for row in rows(plan)] == ["plain", "Slow", "same", "again"]
    assert [setting.job.method.alpha for setting in plan.settings] == [0.1, 0.01, 0.1, 0.1]
    assert plan_of(path, "variant=Slow").settings[0].id == plan.settings[1].id


def test_a_variant_that_the_file_lacks_is_refused():
    with pytest.raises(ConfigError, match=r"Unknown variant 'no ID'.*no IDs"):
        plan_of("dsa-study/ablation", "variant=no ID")
    with pytest.raises(ConfigError, match="variant can affect no run"):
        plan_of("method=greedy", "variant=a,b")


def test_a_preset_cannot_be_claimed_for_a_config_that_fixes_every_setting():
    Path("config.yaml").write_bytes(yaml_bytes(plan_of("method=vdn").config))
    with pytest.raises(ConfigError, match="preset can affect no run"):
        plan_of("config.yaml", "preset=paper")


@pytest.mark.parametrize("name", bundled_configs())
def test_every_bundled_config_makes_a_plan(name):
    assert plan_of(name).name == Path(name).name


def test_without_a_method_the_quickstart_runs():
    assert plan_of().digest == plan_of("quickstart").digest
    assert plan_of("n_seeds=2").seeds == [0, 1]


MANY = ",".join(str(n / 1000) for n in range(1, 200))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("method=qmx", "Did you mean 'qmix'"),
        ("method=vdn env=das", "Did you mean 'dsa'"),
        ("method=vdn method.gama=0.5", "Did you mean 'gamma'"),
        ("method=vdn gama=0.5", "Did you mean 'method.gamma'"),
        ("method=vdn p_on=0.5", "Did you mean 'env.p_on'"),
        ("method=vdn method.p_on=0.5", "Did you mean 'env.p_on'"),
        ("method=vdn n_seed=3", "Did you mean 'n_seeds'"),
        ("method=vdn preset=papr", "Did you mean 'paper'"),
        ("quikstart", "Did you mean 'quickstart'"),
        ("missing.yaml", "no file missing.yaml"),
        ("method=greedy method.lr=1e-3", "method.lr can affect no run of greedy"),
        ("method=vdn env.p_on=1.5", "p_on is 1.5"),
        ("method=vdn env.p_on=0 env.p_off=0", "both 0"),
        ("method=vdn method.lr=fast", "lr cannot be 'fast'"),
        ("method=vdn method.lr=true", "lr cannot be 'true'"),
        ("method=vdn steps=1.5", "steps cannot be '1.5'"),
        ("method=vdn steps=1", "too few for one update"),
        ("method=vdn method.lr=1e-3,0.001", "0.001 repeated"),
        ("method=vdn,VDN", "'vdn' is repeated"),
        ("method=vdn seeds=0-9", "no range"),
        ("method=vdn steps=24,000", "Write 24_000"),
        ("method=vdn seeds=1,2,1", "seed 1 is repeated"),
        ("method=vdn seeds=4294967296", "at most 4,294,967,295"),
        ("method=vdn seeds=1 n_seeds=2", "one setting"),
        ("method=vdn n_seeds=2,3", "takes one number"),
        ("method=vdn n_seeds=1e12", "at most 250,000"),
        (f"method=vdn env.p_on={MANY} env.p_off={MANY}", "limit is 10,000 settings"),
        ("method=vdn pbt.size=4", "needs a setting to search"),
        ("method=vdn pbt.lrr=[0.1,1]", "Did you mean 'lr'"),
        ("method=vdn pbt.lr=0.1,1", "must be one range"),
        ("method=vdn pbt.hidden=[8,16]", "cannot search hidden"),
        ("method=vdn pbt.lr=[0.1,1] method.lr=0.5", "pbt.lr searches it"),
        ("method=nowhere:Mine", "Cannot find the module 'nowhere'"),
    ],
    ids=lambda value: value[:40],
)
def test_bad_arguments_are_refused_with_cause_and_fix(arguments, message):
    with pytest.raises(ConfigError, match=message):
        plan_of(*arguments.split())


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("method: [{name: vdn, gama: 0.5}, greedy]", "Did you mean 'gamma'"),
        ("method: [{name: greedy, lr: 0.5}, vdn]", "no run of greedy"),
        ("method: {name: vdn, lr: 0.5}\nmethod.lr: 0.1", "overridden"),
        ("method: {name: vdn, cases: {when: {env_label: big}, lr: 0.5}}", "never applies"),
        ("method: [vdn, {name: vdn, lr: 0.5}]", "its own label"),
        ('method: {name: vdn, label: "\\e[2J"}', "one line of text"),
        ("method: {lr: 0.5}", "with a `name`"),
        ("method: []", "empty list"),
        ("method: vdn\nsteps:", "steps cannot be"),
        ("methods: vdn", "Did you mean 'method'"),
        ("n_seeds: 2", "names no method"),
    ],
)
def test_bad_files_are_refused_with_cause_and_fix(text, message):
    with pytest.raises(ConfigError, match=message):
        plan_of(write("bad.yaml", text))

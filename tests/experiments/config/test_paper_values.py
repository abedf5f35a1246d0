from pathlib import Path

import pytest

from jaxdsa.errors import ConfigError
from jaxdsa.experiments.config.write import yaml_bytes
from tests.experiments.helpers import plan_of, write

STUDY = (
    "method: [random, greedy]\nmethod.alpha: [0.1, 0.5]\nenv.idle_action: [false, true]\npublished:\n  - %s"
)
ROW = "{source: Table 1, method: Greedy, method.alpha: 5e-1, env.idle_action: True, Throughput: 1.9}"


def published(plan):
    return {
        index: [(each.source, each.means) for each in setting.record.published]
        for index, setting in enumerate(plan.settings)
        if setting.record.published
    }


def test_a_row_reaches_its_one_setting_and_changes_no_run():
    plan = plan_of(write("a.yaml", STUDY % ROW))
    assert published(plan) == {5: [("Table 1", {"throughput": 1.9})]}
    assert (
        plan.digest
        == plan_of("method=random,greedy", "method.alpha=0.1,0.5", "env.idle_action=false,true").digest
    )
    Path("config.yaml").write_bytes(yaml_bytes(plan.config))
    assert published(plan_of("config.yaml")) == published(plan)


def test_a_row_need_not_name_a_sweep_that_misses_its_method():
    plan = plan_of(write("a.yaml", STUDY % "{source: A, method: random, env.idle_action: true, jain: 0.2}"))
    assert published(plan) == {3: [("A", {"jain": 0.2})]}
    Path("config.yaml").write_bytes(yaml_bytes(plan.config))
    assert published(plan_of("config.yaml")) == published(plan)


def test_the_source_says_what_the_command_line_changed():
    path = write("a.yaml", STUDY % ROW)
    assert published(plan_of(path, "seeds=1,2"))[5][0][0] == "Table 1"
    assert published(plan_of(path, "env.p_on=0.1"))[5][0][0] == "Table 1 (run here with env.p_on=0.1)"
    assert published(plan_of(path, "method.alpha=0.2")) == {}


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("1.9", "must be a mapping"),
        (ROW.replace("source: Table 1, ", ""), "its source"),
        (ROW.replace("Throughput", "thruput"), "throughput"),
        (ROW.replace("1.9", "high"), "must be a number"),
        (ROW.replace(", Throughput: 1.9", ""), "gives no value"),
        (ROW.replace("Greedy", "vdn"), "fits 0 settings"),
        (ROW.replace("method.alpha: 5e-1, ", ""), "fits 2 settings"),
    ],
)
def test_a_faulty_row_is_refused_with_its_number(row, message):
    with pytest.raises(ConfigError, match=f"Row 1 of published.*{message}"):
        plan_of(write("a.yaml", STUDY % row))

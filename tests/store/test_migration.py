import json
from pathlib import Path

import pytest
import yaml

import jaxdsa
from jaxdsa.errors import ConfigError
from jaxdsa.store.meta import read_meta
from tests.experiments.helpers import plan_of

RELEASE = Path(__file__).parents[1] / "data" / "release-0.1.0"


@pytest.mark.parametrize(
    ("entry", "expected"),
    [
        ({"arrival_rate": 0.4}, ["delivered"]),
        ({"arrival_rate": [0.2, [0.1, 0.2, 0.3]]}, ["delivered", "delivered"]),
        ({"arrival_rate": [None, 0.2, [0.1, 0.2, 0.3]]}, ["arrived", "delivered", "delivered"]),
        ({"arrival_rate": None}, ["arrived"]),
    ],
)
def test_a_config_of_format_1_keeps_its_meaning_of_delay(tmp_path, entry, expected):
    config = yaml.safe_load((RELEASE / "queues" / "config.yaml").read_text())
    config["env"][0] |= entry | {"queue_size": 20}
    (tmp_path / "config.yaml").write_text(yaml.safe_dump(config))
    assert {each.record.env["delay_over"] for each in plan_of(tmp_path / "config.yaml").settings} == {
        "arrived"
    }

    (tmp_path / "meta.json").write_bytes((RELEASE / "queues" / "meta.json").read_bytes())
    plan = plan_of(tmp_path / "config.yaml")
    assert [each.record.env["delay_over"] for each in plan.settings] == expected
    (tmp_path / "again.yaml").write_text(yaml.safe_dump(plan.config))
    assert plan_of(tmp_path / "again.yaml").digest == plan.digest


@pytest.mark.parametrize("lost", ["settings", "config"])
def test_a_meta_of_format_1_that_lacks_a_part_is_named(tmp_path, lost):
    meta = json.loads((RELEASE / "queues" / "meta.json").read_bytes())
    del meta[lost]
    (tmp_path / "meta.json").write_text(json.dumps(meta))
    with pytest.raises(ConfigError, match=r"meta\.json is damaged"):
        jaxdsa.load(tmp_path)


def test_a_learner_of_format_1_normalises_nothing_on_any_task(tmp_path):
    """Even if a population searched one of its settings, which its record then lacks."""
    meta = json.loads((RELEASE / "gru" / "meta.json").read_bytes())
    for record in meta["settings"].values():
        del record["method"]["max_grad_norm"]
    (tmp_path / "meta.json").write_text(json.dumps(meta))
    config = yaml.safe_load((RELEASE / "gru" / "config.yaml").read_text()) | {"env": ["matrix"]}
    (tmp_path / "config.yaml").write_text(yaml.safe_dump(config))
    planned = [setting.record for setting in plan_of(tmp_path / "config.yaml").settings]
    for record in [*read_meta(tmp_path).settings.values(), *planned]:
        assert [record.method[name] for name in ("normalize_inputs", "normalize_rewards", "layer_norm")] == [
            False
        ] * 3

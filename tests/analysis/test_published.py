from jaxdsa.analysis.published import published_tables
from jaxdsa.analysis.study import studies
from tests.analysis.synthetic import results, setting


def test_a_published_mean_is_held_against_each_phases_interval():
    # The intervals are 2 ± 0.025 in evaluation and 1.8 ± 0.022 in training.
    values = [{"source": str(x), "means": {"collision": 0.5, "throughput": x}} for x in (1.81, 2.02, 2.03)]
    experiment = results(
        setting("vdn", [1.99, 2.0, 2.01], published=values),
        setting("qmix", [1.81], published=values[:1]),
        setting("qdn", [1.0, 2.0]),
    )
    first, second = published_tables(studies(experiment)[0])
    assert (first.name, second.name) == ("published-throughput", "published-collision")
    assert [row.texts(["published", "in train", "in eval"]) for row in first.sections["dsa"]] == [
        ["1.810", "inside", "outside"],
        ["2.020", "outside", "inside"],
        ["2.030", "outside", "outside"],
        ["1.810", "n/a", "n/a"],
    ]
    assert first.columns[-1] == "jain_long_run"


def test_without_published_values_there_is_no_such_table():
    assert published_tables(studies(results(setting("vdn", [1.0, 2.0])))[0]) == []

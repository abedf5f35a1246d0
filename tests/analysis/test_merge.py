import pytest

from jaxdsa.analysis import summarise
from jaxdsa.analysis.merge import merge
from jaxdsa.analysis.study import split_settings
from tests.analysis.synthetic import results, setting


def names(merged):
    return [(s.task, s.name) for s in split_settings(merged)]


def test_a_run_counts_once_and_a_finished_copy_wins():
    first = results(setting("vdn", [1.0, 2.0, 0.0], statuses=["ok", "ok", "pending"]))
    merged = merge([first, results(setting("vdn", [9.0, 3.0, 4.0], seeds=[1, 2, 3]))])
    assert merged.runs.eval_throughput.tolist() == [1, 2, 3, 4]
    final = merged.curves.groupby("run").throughput.agg(["size", "last"])
    assert final["size"].tolist() == [8] * 4
    assert final["last"].tolist() == pytest.approx([0.9, 1.8, 2.7, 3.6], rel=0.01)
    assert summarise(merged).seeds_ok.tolist() == [4]


def test_a_luckier_copy_does_not_hide_a_divergence():
    merged = merge([results(setting("vdn", [1], statuses=["diverged"])), results(setting("vdn", [2]))])
    assert merged.runs.status.tolist() == ["diverged"]


def test_folders_that_swept_different_keys_fill_each_others_columns():
    def vdn(p_on, lr):
        return setting("vdn", [1, 2], values={"env.p_on": p_on, "method.lr": lr, "method.gamma": 0.9})

    by_task = results(vdn(0.1, 0.01), vdn(0.3, 0.01), swept=["env.p_on"])
    by_rate = results(vdn(0.3, 0.01), vdn(0.3, 0.05), swept=["method.lr"])
    assert names(merge([by_task, by_rate])) == [
        ("dsa p_on=0.1", "vdn lr=0.01"),
        ("dsa p_on=0.3", "vdn lr=0.01"),
        ("dsa p_on=0.3", "vdn lr=0.05"),
    ]


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({"values": {"method.lr": 2}}, [("dsa", "vdn lr=1"), ("dsa", "vdn lr=2")]),
        (
            {"values": {"method.lr": 2}, "preset": "paper"},
            [("dsa", f"vdn preset={p}") for p in ("tuned", "paper")],
        ),
        ({"steps": 100}, [("dsa steps=24000", "vdn"), ("dsa steps=100", "vdn")]),
        ({"evaluation_mode": "sampled"}, [("dsa", "vdn"), ("dsa", "vdn (2)")]),
    ],
)
def test_one_label_for_different_settings_is_never_pooled(change, expected):
    base = {"values": {"method.lr": 1}}
    merged = merge(
        [results(setting("vdn", [1, 1], **base)), results(setting("vdn", [2, 2], **base | change))]
    )
    assert names(merged) == expected
    assert summarise(merged).eval_throughput_mean.tolist() == [1, 2]


def test_methods_run_on_different_tasks_under_one_label_are_kept_apart():
    easy, hard = (setting(m, [1], values={"env.p_on": p}) for m, p in [("vdn", 0.1), ("greedy", 0.5)])
    assert names(merge([results(easy), results(hard)])) == [
        ("dsa p_on=0.1", "vdn"),
        ("dsa p_on=0.5", "greedy"),
    ]


def test_an_edited_module_of_the_task_makes_another_task():
    parts = [
        results(setting(method, [1], values={"env.reward": "mine:Reward"}, sources={"mine": code}))
        for method, code in [("vdn", "aaaaaaaa"), ("qmix", "bbbbbbbb")]
    ]
    assert names(merge(parts)) == [("dsa code=aaaaaa", "vdn"), ("dsa code=bbbbbb", "qmix")]


def on_trace(name, digest, score, **values):
    values = {"env.trace": name} | {f"env.{key}": value for key, value in values.items()}
    return results(setting("vdn", [score], values=values, files={"env.trace": digest}))


def test_a_file_is_its_content_whatever_its_name():
    merged = merge([on_trace("scan.npz", "aaaaaaaa", 1), on_trace("scan.npz", "bbbbbbbb", 2)])
    assert names(merged) == [("dsa trace=scan.npz#aaaaaa", "vdn"), ("dsa trace=scan.npz#bbbbbb", "vdn")]
    moved = results(setting("qdn", [1], values={"env.trace": "moved.npz"}, files={"env.trace": "aaaaaaaa"}))
    assert names(merge([on_trace("scan.npz", "aaaaaaaa", 1), moved])) == [("dsa", "vdn"), ("dsa", "qdn")]


def test_names_show_every_difference_and_not_just_the_first():
    chain = setting("vdn", [1], values={"env.trace": None, "env.n_agents": 10}, steps=600)
    assert [
        task for task, _ in names(merge([on_trace("a.npz", "aaaaaaaa", 1, n_agents=2), results(chain)]))
    ] == [
        "dsa trace=a.npz n_agents=2 steps=24000",
        "dsa n_agents=10 steps=600",
    ]


@pytest.mark.parametrize("kind", ["env", "method"])
def test_a_swept_key_does_not_hide_another_difference(kind):
    def at(x, y):
        return setting("vdn", [1], values={f"{kind}.x": x, f"{kind}.y": y})

    merged = merge([results(at(1, 5), at(2, 5), swept=[f"{kind}.x"]), results(at(3, 6))])
    assert [name[kind == "method"][4:] for name in names(merged)] == ["x=1 y=5", "x=2 y=5", "x=3 y=6"]


def test_a_later_setting_parts_tasks_only_if_it_was_changed():
    old = results(setting("greedy", [1]))
    for changes, task in (({}, "dsa"), ({"new": 1}, "dsa new=1")):
        new = results(setting("vdn", [1], values={"env.new": 1}, task_changes=changes))
        assert names(merge([old, new])) == [("dsa", "greedy"), (task, "vdn")]


def test_policies_that_were_trained_elsewhere_say_so():
    moved = setting("vdn", [1], trained_on={"description": "", "values": {"p_on": 0.1}})
    assert names(merge([results(setting("vdn", [2])), results(moved)])) == [
        ("dsa", "vdn"),
        ("dsa", "vdn trained.env.p_on=0.1"),
    ]

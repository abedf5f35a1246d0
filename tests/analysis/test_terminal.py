import io
import re

import pytest
from rich.console import Console

from jaxdsa.analysis import terminal_table
from jaxdsa.errors import ConfigError
from tests.analysis.synthetic import results, setting

SCORES = [2.5, 2.6, 2.2, 2.55]


def printed(experiment, width=80, encoding="utf-8", **options):
    file = io.TextIOWrapper(io.BytesIO(), encoding=encoding)
    Console(file=file, width=width, force_terminal=False).print(terminal_table(experiment, **options))
    file.seek(0)
    return file.read()


def test_table_has_intervals_exact_values_and_what_a_reader_must_know():
    told = setting("tdma", SCORES, privileges=["its rank"], evaluation_mode="continued")
    text = printed(results(told, setting("vdn", SCORES, statuses=["ok", "diverged", "pending", "pending"])))
    assert re.search(r"tdma +4 +2\.46\d ± 0\.286 +0\.692 ± 0\.036", text)
    assert re.search(r"vdn +1 +2\.500 +0\.688", text)
    assert re.search(r"Best fixed assignment +exact +2\.574", text)
    for phrase in ["1 diverged, 2 pending", "Unfinished", "continued (tdma); greedy (vdn)", "tdma: its rank"]:
        assert phrase in " ".join(text.split())


@pytest.mark.parametrize("width", [40, 80])
def test_numbers_are_whole_at_any_width(width):
    experiment = results(setting("name-" * 30, SCORES), setting("greedy", [1.0, 1.5, 1.2, 1.1]))
    wide, narrow = (printed(experiment, w, against="GREEDY", metric="return") for w in (400, width))
    numbers = set(re.findall(r"\d+\.\d+(?: ± \d+\.\d+)?", wide))
    assert len(numbers) > 12
    assert all(number in narrow for number in numbers)
    assert max(map(len, narrow.splitlines())) <= width


def test_labels_stay_text_and_an_ascii_pipe_works():
    experiment = results(setting("[red]ε:smile:\x1b[2J", SCORES))
    assert r"[red]ε:smile:\x1b[2J" in printed(experiment)
    assert "+- 0.286" in printed(experiment, encoding="ascii")


def test_a_large_sweep_prints_each_methods_best():
    settings = [setting("vdn", [lr, lr], values={"method.lr": lr}) for lr in range(90)]
    text = printed(results(*settings, swept=["method.lr"]))
    assert "lr=88" not in text
    assert re.search(r"vdn lr=89 +2 +89\.00 .* selected,\n +best of 90", text)


def test_the_verdict_stands_beside_the_difference():
    text = printed(results(setting("greedy", [1.0, 1.5, 1.2, 1.1]), setting("vdn", SCORES)), against="greedy")
    assert re.search(r"vdn +1\.26\d ± 0\.\d+ +0\.002 +0\.002 +better", text)
    alone = printed(results(setting("greedy", SCORES)), against="greedy")
    assert "0 tests" in " ".join(alone.split())


def test_a_star_marks_what_is_no_better_than_random():
    text = printed(results(setting("vdn", [0.5, 0.6]), setting("qmix", SCORES)))
    assert re.search(r"vdn\* +2 ", text) and re.search(r"qmix +4 ", text)
    assert "*No better than Random: in evaluation" in " ".join(text.split())


def test_an_unknown_baseline_is_named_with_the_nearest():
    with pytest.raises(ConfigError, match="Did you mean 'greedy'"):
        terminal_table(results(setting("greedy", SCORES)), against="gredy")

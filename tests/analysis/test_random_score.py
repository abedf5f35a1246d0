import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from jaxdsa.analysis import summarise, tables, where_to_look
from jaxdsa.analysis.merge import merge
from jaxdsa.analysis.random_score import random_score
from jaxdsa.analysis.study import split_settings, studies
from jaxdsa.analysis.table import to_csv, to_latex, to_markdown
from tests.analysis.synthetic import results, setting

# Over 32 episodes, a seed's score has a standard deviation of 0.1.
PLAY = {"episodes": 1024, "mean": 1.0, "deviation": 0.1 * 32**0.5, "cost": 0.4}


def measured(label, scores, play=PLAY, **facts):
    return setting(label, scores, env="mine", random_play=play, **facts)


def marks(*settings):
    return [each.no_better_than_random for each in split_settings(results(*settings))]


@pytest.mark.parametrize(
    ("scores", "marked"),
    [
        ([0.2], True),
        ([1.15], True),
        ([1.3], False),
        ([1.15] * 8, False),
        ([1.3, 9.0], False),  # though its t interval takes in Random
        ([1.0, 1.0, 1.0, 3.0], False),
        ([0.2, 2.2], True),
    ],
)
def test_the_verdict_whichever_way_is_better(scores, marked):
    assert marks(measured("vdn", scores)) == [marked]
    assert marks(measured("vdn", 2 - np.array(scores), lower_is_better=["return"])) == [marked]


@pytest.mark.parametrize("n_seeds", [1, 2, 5, 200])
def test_random_play_is_nearly_always_marked_and_a_clear_lead_nearly_never(n_seeds):
    rng, verdicts = np.random.default_rng(n_seeds), []
    for _ in range(500):
        info = measured("vdn", [1], PLAY | {"mean": rng.normal(1, 0.1 / 32**0.5)})["info"]
        random, scores = random_score(info, np.empty(0), np.nan), rng.normal(1, 0.1, n_seeds)
        verdicts.append([random.is_unbeaten_by(scores + lead) for lead in (0, 0.55)])
    alike, ahead = np.mean(verdicts, axis=0)
    assert alike > 0.975 and ahead < 0.01


def test_a_score_near_the_best_possible_is_never_marked_however_few_the_episodes():
    exact = {"Random": {"return": 1.0}, "Upper bound": {"return": 1.5}}
    assert marks(measured("vdn", [1.5], eval_episodes=1)) == [True]
    assert marks(measured("vdn", [1.5], eval_episodes=1, exact=exact)) == [False]


def test_without_a_measurement_the_exact_value_or_the_method_random_serves():
    assert marks(setting("vdn", [1.1]), setting("qmix", [2.4])) == [True, False]
    vdn, random = measured("vdn", [5.1, 4.9], None), measured("random", [5.2, 4.9, 4.8], None)
    assert marks(vdn) == [None] and marks(vdn, random) == [True, None]
    assert summarise(merge([results(vdn), results(random)])).no_better_than_random[0]
    sensing = measured("random", [9, 9.1], None, values={"method.avoid_pus": True})
    assert marks(vdn, sensing) == [None, None]


def test_random_play_is_needed_only_where_it_could_change_the_verdict():
    def needs(*settings):
        return split_settings(results(*settings))[0].needs_random_play

    assert [needs(setting("vdn", [score])) for score in (1.0, 1.2, 2.4)] == [False, True, False]
    vdn = measured("vdn", [3], None)
    assert needs(vdn) and needs(vdn, measured("random", [1, 2], None))
    assert not needs(vdn, measured("random", range(8), None)) and not needs(measured("vdn", [3]))


def test_a_method_under_a_cost_limit_is_held_against_random_only_if_random_keeps_it():
    limited = [measured("mappo", [0.5], values={"method.cost_limit": limit}) for limit in (0.1, 0.5)]
    assert marks(*limited) == [None, True]


def test_every_form_of_the_table_has_the_mark_and_the_terminal_says_where_to_look():
    experiment = results(measured("vdn", [0.9, 1.1]), measured("qmix", [2, 3], statuses=["ok", "diverged"]))
    table = tables.headline_table(studies(experiment)[0])
    for text in (to_markdown(table).decode(), to_latex(table).decode()):
        assert "vdn (no better than Random)" in text and "qmix (" not in text
        assert "uniform legal play" in text and "1.000 (over 1,024 episodes)" in text
    assert pd.read_csv(io.BytesIO(to_csv(table))).no_better_than_random.tolist() == [True, False]
    marked, diverged, place = where_to_look(experiment, Path("out"))
    assert (marked, diverged) == ("No better than Random: vdn.", "Diverged: qmix.") and "report.html" in place
    assert not where_to_look(results(measured("vdn", [2])), Path("out"))

"""Numbers that stand for no reading."""

import numpy as np
import pandas as pd
import pytest

from jaxdsa.errors import ConfigError

rng = np.random.default_rng(4)
BUSY = rng.random((200, 4)) < 0.3
LEVELS = np.rint(np.where(BUSY, -60, -95) + rng.normal(size=BUSY.shape))
SCATTERED = rng.random(BUSY.shape) < 0.15
DEAD = np.broadcast_to(np.arange(4) == 2, BUSY.shape)
FIRST = np.broadcast_to(np.arange(200)[:, None] < 40, BUSY.shape)


def saved(table):
    return pd.DataFrame(table).to_csv(index=False, header=False)


@pytest.mark.parametrize("where", [SCATTERED, DEAD, FIRST], ids=["scattered", "dead", "first"])
@pytest.mark.parametrize("mark", [-128, -127, -120, -150, -999, -32_768, 127, 255, 9_999, 9.91e37])
def test_a_mark_is_missing_and_does_not_move_the_threshold(read, mark, where):
    trace = read(saved(np.where(where, mark, LEVELS)))
    assert np.array_equal(trace.missing, where) and np.array_equal(trace.busy, BUSY | where)
    assert trace.threshold == -89


@pytest.mark.parametrize("where", [SCATTERED, FIRST], ids=["scattered", "first"])
def test_zero_far_above_the_signals_is_a_mark(read, where):
    assert np.array_equal(read(saved(np.where(where, 0, LEVELS))).missing, where)


@pytest.mark.parametrize(
    "levels",
    [LEVELS - 31, np.where(BUSY, LEVELS, -100), np.where(BUSY, 0, LEVELS), LEVELS + 187],
    ids=["noise that reaches -128", "one level for all noise", "signals of 0 dB", "signals of 127"],
)
def test_a_level_is_not_taken_for_a_mark(read, levels):
    trace = read(saved(levels))
    assert np.array_equal(trace.busy, BUSY) and trace.n_missing == 0


def test_where_a_mark_could_be_the_floor_the_option_decides(read):
    text = saved(np.where(BUSY, LEVELS - 30, -110))
    with pytest.raises(ConfigError, match=r"--missing -110 .* --missing none"):
        read(text)
    assert np.array_equal(read(text, missing="none").busy, BUSY)
    assert np.array_equal(read(text, missing="-110").missing, ~BUSY)


def test_a_mark_that_was_found_is_named_and_can_be_kept(read, capsys):
    text = saved(np.where(DEAD, -128, LEVELS))
    read(text)
    assert "Took -128 for no reading, 200 times" in capsys.readouterr().out
    assert np.array_equal(read(text, missing="none", threshold=-70).busy, BUSY & ~DEAD)


def test_marks_among_flags(read):
    assert np.array_equal(read(saved(np.where(SCATTERED, 255, BUSY)), one_means="busy").missing, SCATTERED)
    text = saved(np.where(SCATTERED, -1, BUSY))
    with pytest.raises(ConfigError, match="--missing"):
        read(text, one_means="busy")
    assert np.array_equal(read(text, one_means="busy", missing=-1).missing, SCATTERED)


def test_marks_in_the_other_layouts(read):
    frame = pd.DataFrame(np.where(SCATTERED, -128, LEVELS), columns=1e8 + 1e6 * np.arange(4))
    sweeps = "".join("d,t,100000000,104000000,1e6,1," + line for line in saved(frame).splitlines(True))
    for text in (frame.T.to_csv(header=False), frame.stack().to_csv(header=False), sweeps):
        assert np.array_equal(read(text).missing, SCATTERED)

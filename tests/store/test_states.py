import errno
import weakref
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import pytest

from jaxdsa.store import states

RUNS = ["a-0", "a-1", "b-0"]


def arrays(value):
    noise = np.random.default_rng(value).random((3, 20_000), np.float32)
    small = {"none": np.zeros((3, 0), np.uint8), "half": np.full(3, value, jnp.bfloat16)}
    return (
        {"noise": noise, "flags": noise[:, :5].T.copy().T > 0.5}
        | small
        | {str(i): np.full(3, i) for i in range(9)}
    )


def save(directory, updates, block="block", runs=RUNS):
    states.save_state(directory, block, runs, updates, arrays(updates).items())


def assert_state(directory, updates):
    found = states.load_state(directory, RUNS)
    assert (found.updates, found.rows, list(found.arrays)) == (updates, [0, 1, 2], list(arrays(updates)))
    for name, expected in arrays(updates).items():
        np.testing.assert_array_equal(found.arrays[name], expected, strict=True)


def flip_a_bit(content):
    middle = len(content) // 2
    return content[:middle] + bytes([content[middle] ^ 1]) + content[middle + 1 :]


@pytest.mark.parametrize("name", ["0.npy", "1.npy", "contents.json"])
@pytest.mark.parametrize("damage", [flip_a_bit, lambda content: content[:100], lambda content: b""])
def test_a_damaged_newest_state_gives_way_to_the_one_before(tmp_path, damage, name):
    for updates in (8, 9, 10):
        save(tmp_path, updates)
    folder = tmp_path / "checkpoints" / "state-block"
    assert sorted(path.name for path in folder.iterdir()) == ["10", "9", "runs.json"]
    assert_state(tmp_path, 10)

    (folder / "10" / name).write_bytes(damage((folder / "10" / name).read_bytes()))
    with pytest.warns(UserWarning, match="state-block/10"):
        assert_state(tmp_path, 9)


@pytest.mark.parametrize("error", [PermissionError(errno.EACCES, "denied"), MemoryError()])
def test_a_state_that_cannot_be_read_now_is_not_given_up(tmp_path, monkeypatch, error):
    def failing(*_):
        raise error

    save(tmp_path, 1)
    with monkeypatch.context() as patch, pytest.raises(type(error)):
        patch.setattr(np.lib.format, "open_memmap", failing)
        states.load_state(tmp_path, RUNS)
    assert_state(tmp_path, 1)


def test_a_narrower_block_takes_its_rows_from_the_latest_state_that_has_them(tmp_path):
    save(tmp_path, 4)
    save(tmp_path, 6, "narrow", ["x-0", "y-0", "a-0"])
    assert states.load_state(tmp_path, ["b-0", "a-1"])[::3] == ("block", [2, 1])
    assert states.load_state(tmp_path, ["a-0"])[::3] == ("narrow", [2])
    assert states.load_state(tmp_path, ["b-0", "x-0"]) is None


def test_saving_holds_one_array_at_a_time(tmp_path):
    made = []

    def make():
        assert all(earlier() is None for earlier in made)
        made.append(weakref.ref(array := np.ones((3, 9))))
        return array

    states.save_state(tmp_path, "block", RUNS, 1, ((name, make()) for name in "abc"))
    assert len(made) == 3


def test_leftovers_go_and_the_state_of_an_unfinished_run_stays(tmp_path):
    save(tmp_path, 1)
    save(tmp_path, 1, "other", ["c-0", "c-1", "c-2"])
    (tmp_path / ".runs.csv.1234.partial").touch()
    states.drop_leftovers(tmp_path, {"a-1"})
    assert [path.name for path in tmp_path.iterdir()] == ["checkpoints"]
    assert states.load_state(tmp_path, ["c-0"]) is None
    assert_state(tmp_path, 1)


def test_a_state_that_does_not_fit_on_the_disk_leaves_the_last_one(tmp_path):
    def filling():
        yield from list(arrays(2).items())[:2]
        raise OSError(errno.ENOSPC, "No space left on device")

    save(tmp_path, 1)
    with pytest.raises(OSError, match="No space"):
        states.save_state(tmp_path, "block", RUNS, 2, filling())
    assert_state(tmp_path, 1)
    assert not list(Path(tmp_path).rglob("*.partial"))

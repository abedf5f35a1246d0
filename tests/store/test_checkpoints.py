import shutil

import jax.numpy as jnp
import numpy as np
import pytest

from jaxdsa.store import checkpoints


def leaves(value):
    noise = np.random.default_rng(value).random(50_000, np.float32)
    return [noise, np.zeros((2, 0), np.uint8), np.array(True), np.full(3, value, jnp.bfloat16), *np.eye(9)]


def assert_state(directory, updates):
    found, loaded = checkpoints.load_state(directory, "block")
    assert found == updates
    for got, expected in zip(loaded, leaves(updates), strict=True):
        np.testing.assert_array_equal(got, expected, strict=True)


def flip_a_bit(content):
    middle = len(content) // 2
    return content[:middle] + bytes([content[middle] ^ 1]) + content[middle + 1 :]


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")  # Orbax's pending reads
@pytest.mark.parametrize("damage", [flip_a_bit, lambda content: content[:100]])
def test_a_damaged_newest_state_gives_way_to_the_one_before(tmp_path, damage):
    for updates in (8, 9, 10):
        checkpoints.save_state(tmp_path, "block", updates, leaves(updates))
    folder = tmp_path / "checkpoints" / "state-block"
    assert sorted(path.name for path in folder.iterdir()) == ["10", "9"]
    assert_state(tmp_path, 10)

    largest = max(filter(lambda path: path.is_file(), folder.glob("10/**/*")), key=lambda p: p.stat().st_size)
    largest.write_bytes(damage(largest.read_bytes()))
    assert_state(tmp_path, 9)


def test_leftovers_go_and_the_state_of_an_unfinished_block_stays(tmp_path):
    for block in ("block", "other"):
        checkpoints.save_state(tmp_path, block, 1, leaves(1))
    (tmp_path / ".runs.csv.1234.partial").touch()
    checkpoints.drop_leftovers(tmp_path, ["block"])
    assert [path.name for path in tmp_path.iterdir()] == ["checkpoints"]
    assert checkpoints.load_state(tmp_path, "other") is None
    assert_state(tmp_path, 1)


def test_a_state_that_does_not_fit_on_the_disk_leaves_the_last_one(tmp_path, monkeypatch):
    checkpoints.save_state(tmp_path, "block", 1, leaves(1))
    nearly_full = shutil.disk_usage(tmp_path)._replace(free=100_000)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: nearly_full)
    with pytest.raises(OSError, match="No space"):
        checkpoints.save_state(tmp_path, "block", 2, leaves(2))
    assert_state(tmp_path, 1)

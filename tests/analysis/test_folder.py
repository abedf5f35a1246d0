import hashlib

from jaxdsa.analysis.folder import LISTING, publish


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and path.name != LISTING)
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def test_the_last_report_goes_and_the_users_files_stay(tmp_path):
    first = {
        "figures/old.png": b"1",
        "tables/edited.tex": b"2",
        "tables/a.csv": b"3",
        "tensorboard/a/b": b"4",
    }
    publish(tmp_path, first)
    (tmp_path / "figures/mine.png").write_bytes(b"mine")
    (tmp_path / "tables/edited.tex").write_bytes(b"edited")
    assert publish(tmp_path, {"tables/a.csv": b"new"}) == []
    assert contents(tmp_path) == {
        "figures/mine.png": b"mine",
        "tables/edited.tex": b"edited",
        "tables/a.csv": b"new",
    }
    assert not (tmp_path / "tensorboard").exists()


def test_a_users_file_in_the_way_is_moved_not_overwritten(tmp_path):
    for text in (b"first", b"second"):
        (tmp_path / "report.html").write_bytes(text)
        (moved,) = publish(tmp_path, {"report.html": b"ours"})
        assert moved.read_bytes() == text
    assert sorted(contents(tmp_path).values()) == [b"first", b"ours", b"second"]


def test_a_listing_cannot_remove_files_outside_the_report(tmp_path):
    out = tmp_path / "out"
    out.mkdir()
    for path in (tmp_path / "thesis.tex", out / "runs.csv"):
        path.write_bytes(b"work")
    digest = hashlib.sha256(b"work").hexdigest()
    (out / LISTING).write_text(f"{digest}  ../thesis.tex\n{digest}  runs.csv\n")
    publish(out, {})
    assert contents(tmp_path) == {"thesis.tex": b"work", "out/runs.csv": b"work"}

import pytest

from jaxdsa.traces import conversion, convert
from jaxdsa.traces.waterfall import SIGNATURE


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def undrawn(monkeypatch):
    """Drawing takes most of a small conversion's time."""
    monkeypatch.setattr(conversion, "draw_waterfall", lambda *_: f"Software\0{SIGNATURE}".encode())


@pytest.fixture
def read(tmp_path, undrawn):
    """Converts a file that holds the text."""

    def convert_text(text, **options):
        (tmp_path / "scan.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
        return convert(tmp_path / "scan.csv", **options)

    return convert_text

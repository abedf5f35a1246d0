"""Where the trace and its waterfall go, and what they may replace."""

import zipfile
from pathlib import Path

from jaxdsa.errors import ConfigError
from jaxdsa.traces.containers import bare_name
from jaxdsa.traces.file import VERSION_KEY
from jaxdsa.traces.waterfall import SIGNATURE


def output_paths(recording: Path, out: str | Path | None) -> tuple[Path, Path]:
    """Checked before the recording is read, which can take a minute."""
    target = Path("." if out is None else out).expanduser()
    if target.is_dir() or str(out).endswith("/"):
        target = target / f"{bare_name(recording).stem}.npz"
    elif target.suffix.lower() != ".npz":
        target = target.with_name(f"{target.name}.npz")
    picture = target.with_suffix(".png")
    for path, is_ours in ((target, is_trace), (picture, _is_waterfall)):
        if path.exists() and not (path.is_file() and is_ours(path)):
            raise ConfigError(
                f"{path} exists, and `jaxdsa trace` did not write it. Choose another name with --out."
            )
    return target, picture


def is_trace(path: Path) -> bool:
    try:
        with zipfile.ZipFile(path) as archive:
            return f"{VERSION_KEY}.npy" in archive.namelist()
    except zipfile.BadZipFile:
        return False


def _is_waterfall(path: Path) -> bool:
    with path.open("rb") as file:
        return f"Software\0{SIGNATURE}".encode() in file.read(256)

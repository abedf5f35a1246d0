"""The report: one offline page, and each of its tables and figures as files for a paper."""

import base64
import math
import warnings
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import jinja2

from jaxdsa.analysis import captions, exports, tables
from jaxdsa.analysis.comparison import comparison_table, find_baseline
from jaxdsa.analysis.curves import Curves
from jaxdsa.analysis.diagnostics import diagnose
from jaxdsa.analysis.figures import draw_all
from jaxdsa.analysis.figures.canvas import Picture
from jaxdsa.analysis.folder import DIAGNOSTICS, check_place, publish
from jaxdsa.analysis.merge import merge
from jaxdsa.analysis.published import published_tables
from jaxdsa.analysis.selection import can_pick
from jaxdsa.analysis.study import Study, studies
from jaxdsa.analysis.summary import summarise
from jaxdsa.analysis.table import Table, to_csv, to_latex, to_markdown
from jaxdsa.analysis.text import file_stem
from jaxdsa.errors import ConfigError
from jaxdsa.store import Results, csv_bytes
from jaxdsa.text import printable

_LONG_TABLE = 50  # rows; a longer one scrolls in a box
_TABLE_FORMATS = {"csv": to_csv, "md": to_markdown, "tex": to_latex}


@dataclass(frozen=True)
class _Chapter:
    """A study's part of the page. Tables and pictures are keyed by the stem of their files."""

    env: str
    leading: dict[str, Table]
    pictures: dict[str, Picture]
    further: dict[str, Table]


def write_report(
    results: Sequence[Results],
    out: str | Path,
    metric: str | None = None,
    against: str | None = None,
    threshold: float | None = None,
    tensorboard: bool = False,
) -> Results:
    """Writes the report on `results` into `out`, and returns them merged. See docs/reports.md."""
    out = Path(out)
    if threshold is not None and not math.isfinite(threshold):
        raise ConfigError(f"The threshold is {threshold}. Give a score, such as 2.5.")
    check_place(out, [part.directory for part in results])
    merged = merge(results)
    merged = replace(merged, summary=summarise(merged))
    found = studies(merged, metric)
    baseline = None if against is None else find_baseline(found, against)
    curves = Curves(merged.curves)

    files = exports.tensorboard_logs(found, curves) if tensorboard else {}
    files["tables/summary.csv"] = csv_bytes(merged.summary)
    if len(results) > 1:
        files["tables/runs.csv"] = csv_bytes(merged.runs)
    marl_eval, notes = exports.marl_eval(found, curves)
    if marl_eval is not None:
        files["marl-eval.json"] = marl_eval
    stems: set[str] = set()
    chapters = [_chapter(study, merged, curves, baseline, threshold, stems) for study in found]
    for chapter in chapters:
        for stem, table in (chapter.leading | chapter.further).items():
            files |= {f"tables/{stem}.{suffix}": render(table) for suffix, render in _TABLE_FORMATS.items()}
        for stem, picture in chapter.pictures.items():
            files |= {f"figures/{stem}.pdf": picture.pdf, f"figures/{stem}.png": picture.png}
            files |= {f"figures/{stem}.gif": picture.gif} if picture.gif else {}
    folders = captions.listing(part.directory.resolve().name for part in results)
    if sections := [section for study in found for section in diagnose(study, curves)]:
        files[DIAGNOSTICS] = _render(DIAGNOSTICS, folders=folders, sections=sections)
    files["report.html"] = _page(folders, results, merged, chapters, notes, list(files))
    for path in publish(out, files):
        warnings.warn(f"A file of yours was in the report's way, and is now {path}.", stacklevel=2)
    return merged


def _chapter(
    study: Study,
    merged: Results,
    curves: Curves,
    against: str | None,
    threshold: float | None,
    stems: set[str],
) -> _Chapter:
    def by_stem(items: Sequence[Table] | Sequence[Picture]) -> dict:
        return {file_stem(f"{study.env[-30:]}-{item.name}", stems): item for item in items}

    main = [tables.best_table(study)] if can_pick(study) else []
    main.append(tables.headline_table(study))
    if against is not None:
        main.append(comparison_table(study, against))
    # In a large sweep the figures say more than the long tables, so they come first.
    n_leading = len(main) if main[-1].n_rows <= _LONG_TABLE else 1
    leading = main[:n_leading]
    published = published_tables(study)
    leading += published[:1]
    further = [
        *main[n_leading:],
        *published[1:],
        tables.robust_table(study, threshold),
        *tables.further_tables(study),
    ]
    pictures = [
        replace(picture, caption=[*picture.caption, *captions.conditions(study)])
        for picture in draw_all(study, merged, curves)
    ]
    return _Chapter(study.env, by_stem(leading), by_stem(pictures), by_stem(further))


def _page(
    folders: str,
    parts: Sequence[Results],
    merged: Results,
    chapters: list[_Chapter],
    notes: list[str],
    files: list[str],
) -> bytes:
    statuses = Counter(merged.runs["status"])
    versions = list(merged.runs["version"].dropna().unique())
    if duplicates := sum(len(part.runs) for part in parts) - len(merged.runs):
        notes = [f"Runs that are in several folders count once: {duplicates:,} copies were dropped.", *notes]
    if len(versions) > 1:
        notes = ["These runs come from different versions of jaxdsa.", *notes]
    return _render(
        "report.html",
        folders=folders,
        diagnostics=DIAGNOSTICS if DIAGNOSTICS in files else None,
        n_settings=len(merged.summary),
        statuses=statuses,
        not_ok=captions.not_ok(statuses),
        versions=captions.listing(versions),
        notes=notes,
        long_table=_LONG_TABLE,
        chapters=chapters,
        data_files=[
            name for name in ("tables/summary.csv", "tables/runs.csv", "marl-eval.json") if name in files
        ],
    )


def _render(page: str, **content: Any) -> bytes:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("jaxdsa.analysis"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    environment.filters["base64"] = lambda data: base64.b64encode(data).decode()
    return environment.get_template(f"{page}.jinja").render(**content).encode()

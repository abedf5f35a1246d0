import re
import shutil
import subprocess
import sys
from html import unescape

import matplotlib
import pandas as pd
import pytest

from jaxdsa.analysis import write_report
from jaxdsa.analysis.study import studies
from jaxdsa.analysis.table import to_latex
from jaxdsa.analysis.tables import headline_table
from jaxdsa.analysis.text import file_stem, latex, markdown
from jaxdsa.errors import ConfigError
from tests.analysis.synthetic import results, setting

LABELS = ["<b>x</b>|&amp;", r"$\nope{$ 50%_#^~", "=1+1", '[a]*--"é ε 中\n']


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    """A report on awkward labels, made under a user's own matplotlib settings."""
    out = tmp_path_factory.mktemp("report")
    settings = [
        setting(label, [1 + i, 1.5 + i * i, 2], env_label=LABELS[1]) for i, label in enumerate(LABELS)
    ]
    with matplotlib.rc_context({"text.usetex": True, "font.size": 30}):
        before = matplotlib.rcParams.copy()
        write_report([results(*settings)], out, against=LABELS[0])
        assert dict.__eq__(matplotlib.rcParams, before)
    return out


def test_the_page_needs_no_network_and_links_every_file(report):
    page = (report / "report.html").read_text("utf-8")
    links = set(re.findall(r'(?:href|src)="(?!#|data:)([^"]*)"', page))
    files = {path.relative_to(report).as_posix() for path in report.rglob("*.*")}
    assert links == files - {"report.html", "report.sha256"}
    for name in ("curves", "seeds", "channels"):
        assert (report / f"figures/dsa-{name}.pdf").read_bytes().startswith(b"%PDF")
        assert (report / f"figures/dsa-{name}.png").read_bytes().startswith(b"\x89PNG")
    assert {f"tables/dsa-against.{suffix}" for suffix in ("csv", "md", "tex")} <= files


def test_labels_stay_text(report):
    page = (report / "report.html").read_text("utf-8")
    assert "<b>x" not in page and LABELS[0] in unescape(page)
    assert pd.read_csv(report / "tables/dsa-evaluation.csv").method[2] == "'=1+1"
    rows = (report / "tables/dsa-evaluation.md").read_text("utf-8").splitlines()[2:]
    assert {len(re.findall(r"(?<!\\)\|", row)) for row in rows} == {7}
    assert markdown("p_on _a_ [x](y) <i>") == r"p_on \_a\_ \[x\](y) \<i\>"
    assert latex(r"\input{a_b}") == r"\textbackslash{}input\{a\_b\}"
    assert latex("[é--ε中") == r"{[}\'e-{}-{}\ensuremath{\varepsilon}{\ifdefined\Umathchar 中\else U+4E2D\fi}"
    taken = set()
    assert [file_stem(name, taken) for name in ("../A", "a", "中", "NUL")] == ["a", "a-2", "unnamed", "nul-2"]


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_latex_compiles_and_fits_the_page(report, tmp_path):
    many = results(
        *(
            setting(f"a long name that makes the table wider than any page, number {index}", [-1, 2])
            for index in range(70)
        )
    )
    tables = [path.read_bytes() for path in report.glob("tables/*.tex")]
    tables.append(to_latex(headline_table(studies(many)[0])))
    tables += [latex(chr(code)).encode() + b"\n" for code in range(0x2400)]
    preamble = rb"\documentclass{article}\usepackage{booktabs,graphicx}\begin{document}"
    (tmp_path / "paper.tex").write_bytes(b"\n".join([preamble, *tables, rb"\end{document}"]))
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "paper.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stdout
    assert "too large" not in done.stdout and not re.search(r"Overfull .hbox .\d{2,}\.", done.stdout)


@pytest.mark.filterwarnings("error")
def test_an_experiment_with_no_finished_run_says_so(tmp_path):
    write_report([results(setting("vdn", [0, 0], statuses=["pending"] * 2))], tmp_path, against="vdn")
    assert "This experiment is unfinished" in (tmp_path / "report.html").read_text("utf-8")
    assert not (tmp_path / "figures").exists()


@pytest.mark.filterwarnings("error")
def test_another_task_with_one_seed_and_no_curves(tmp_path):
    parts = [results(setting(name, [-3.0], env="my_tasks:Game"), points=0) for name in ("vdn", "qmix")]
    assert write_report(parts, tmp_path).summary.eval_return_mean.tolist() == [-3, -3]
    assert [path.name for path in tmp_path.glob("figures/*.png")] == ["my_tasks-game-seeds.png"]
    assert len(pd.read_csv(tmp_path / "tables/runs.csv")) == 2


@pytest.mark.parametrize("option", [{"metric": "speed"}, {"against": "qmix"}, {"threshold": float("nan")}])
def test_a_bad_option_writes_nothing(tmp_path, option):
    with pytest.raises(ConfigError):
        write_report([results(setting("vdn", [1, 2]))], tmp_path / "out", **option)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("place", ["b", "link", "a/../b", "b/tables", "b/checkpoints/batch-1"])
def test_another_runs_folder_is_refused(tmp_path, place):
    for name in ("a/meta.json", "b/meta.json", "b/report.html"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("theirs")
    (tmp_path / "link").symlink_to("b")
    with pytest.raises(ConfigError, match=r"another --out|another folder"):
        write_report([results(setting("vdn", [1, 2]), directory=tmp_path / "a")], tmp_path / place)
    assert [path.read_text() for path in (tmp_path / "b").iterdir()] == ["theirs"] * 2


def test_reporting_loads_neither_jax_nor_pyplot():
    code = "import sys, jaxdsa.analysis; sys.exit(bool({'jax', 'matplotlib.pyplot'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0

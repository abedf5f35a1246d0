import functools
import shutil

import pytest

import jaxdsa
from jaxdsa import analysis
from jaxdsa.compute.blocks import choose_layout
from jaxdsa.compute.engine import Engine
from jaxdsa.experiments.runner import random_play, schedule, worker
from tests.experiments.helpers import TINY

_engines = {}


def economise(patch):
    """Blocks of two runs, each shape compiled once for all tests, and no figures."""

    @functools.wraps(Engine, updated=())
    def shared_engine(job, layout):
        if (key := (job.shape(), layout)) not in _engines:
            _engines[key] = Engine(job, layout)
        _engines[key] = _engines.pop(key)
        if len(_engines) > 8:  # the least recently used goes, for its memory mappings
            del _engines[next(iter(_engines))]
        return _engines[key]

    patch.setattr(worker, "Engine", shared_engine)
    patch.setattr(schedule, "choose_layout", lambda job, n_runs: choose_layout(job, 2))
    patch.setattr(analysis, "write_report", lambda *arguments: None)


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    economise(monkeypatch)
    monkeypatch.setattr(random_play, "random_plays", lambda settings: {})  # it compiles for each task


@pytest.fixture(scope="session")
def reference(tmp_path_factory):
    """The tiny experiment, run in one go. Tests only read it."""
    with pytest.MonkeyPatch.context() as patch:
        economise(patch)
        return jaxdsa.run(*TINY, out=tmp_path_factory.mktemp("reference"), quiet=True)


@pytest.fixture
def finished(reference, tmp_path):
    return shutil.copytree(reference.directory, tmp_path / "finished")


@pytest.fixture
def started(monkeypatch):
    """The seeds of each block that starts from scratch."""
    seeds_seen, start = [], Engine.start

    def recording(self, jobs, seeds, policies):
        seeds_seen.append(list(seeds))
        return start(self, jobs, seeds, policies)

    monkeypatch.setattr(Engine, "start", recording)
    return seeds_seen

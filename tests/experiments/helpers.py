"""One tiny experiment, so that the tests share its compilation."""

import textwrap
from pathlib import Path

from jaxdsa.compute.engine import Engine
from jaxdsa.experiments.config.read import read_config
from jaxdsa.experiments.config.user_code import UserModules
from jaxdsa.experiments.runner.plan import make_plan

RELEASE = Path(__file__).parents[1] / "data" / "release-0.1.0"
TINY_TASK = ("env.n_agents=3", "env.n_channels=2", "env.episode_length=10", "steps=480", "eval_episodes=2")
TINY = (*TINY_TASK, "method=greedy", "method.alpha=0.1,0.5", "seeds=7,1,4")


def plan_of(*arguments):
    with UserModules([Path.cwd()]) as modules:
        return make_plan(read_config(arguments), modules)


def after_chunk(monkeypatch, number, action):
    """With checkpoint_seconds=0 a chunk is one update, and a block of the tiny experiment has four."""
    advance, calls = Engine.advance, []

    def counting(self, state, count):
        calls.append(count)
        if len(calls) == number:
            action()
        return advance(self, state, count)

    monkeypatch.setattr(Engine, "advance", counting)
    return calls


def rows(plan):
    return [setting.record.cells.model_dump() for setting in plan.settings]


def write(name, text):
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(textwrap.dedent(text))
    return path


def snapshot(directory):
    return {path: path.read_bytes() for path in Path(directory).rglob("*") if path.is_file()}

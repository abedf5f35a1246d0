import shutil
import signal

import jax
import numpy as np
import pandas as pd
import pytest

import jaxdsa
from jaxdsa.analysis.captions import protocol
from jaxdsa.analysis.study import studies
from jaxdsa.compute.engine import by_path
from jaxdsa.errors import ConfigError
from jaxdsa.experiments import api
from jaxdsa.experiments.policies.load import stored_template
from jaxdsa.experiments.policies.transfer import fitted, misfit
from jaxdsa.experiments.runner.signals import Interrupted
from jaxdsa.store import checkpoints
from jaxdsa.store.outcomes import Outcomes, read_outcomes
from tests.experiments.helpers import RELEASE, TINY, TINY_TASK, after_chunk, plan_of, snapshot

WARM = (*TINY_TASK, "method=greedy", "method.alpha=0.5", "start_from=finished")


def memory_of(folder, *arguments):
    return jaxdsa.load_policy(folder, *arguments).reset(None).agents


def test_each_run_begins_from_its_own_seeds_policy_and_the_caption_says_so(reference, finished):
    source = f"start_from=finished/{reference.runs['setting'][3]}"
    results = jaxdsa.run(*WARM[:-2], "method.alpha=1e-9", source, "seeds=4,7", out="a", quiet=True)
    for seed in ("seed=4", "seed=7"):
        began = memory_of(finished, "method.alpha=0.5", seed)
        assert began.max() > 0.1
        np.testing.assert_allclose(memory_of("a", seed), began, atol=1e-5)
    assert "after 480 steps" in " ".join(protocol(studies(results)[0], "eval"))


def test_a_resume_needs_no_source_and_otherwise_says_what_to_restore(finished, monkeypatch):
    arguments = (*WARM, "seeds=7,1,4", "checkpoint_seconds=0")
    unbroken = jaxdsa.run(*arguments, out="unbroken", quiet=True)
    after_chunk(monkeypatch, 2, lambda: signal.raise_signal(signal.SIGTERM))
    with pytest.raises(Interrupted):
        jaxdsa.run(*arguments, out="a", quiet=True)
    shutil.move(finished, "moved")
    assert api.resume("a", quiet=True).runs.equals(unbroken.runs)
    assert jaxdsa.run(*arguments, out="a", quiet=True).runs.equals(unbroken.runs)

    shutil.rmtree("a/inputs")
    with pytest.raises(ConfigError, match=r"start_from=finished: .* restore finished or a/inputs/start-"):
        api.resume("a")
    again = jaxdsa.run("a/config.yaml", "start_from=moved", out="a", quiet=True)
    assert again.runs.equals(unbroken.runs)


def test_seeds_can_be_added_but_not_other_weights(finished):
    first = jaxdsa.run(*WARM, "seeds=7", out="a", quiet=True).runs
    assert jaxdsa.run(*WARM, "seeds=7,1", out="a", quiet=True).runs[:1].equals(first)
    assert first["setting"][0] != plan_of(*WARM[:-1]).settings[0].id

    before, digest = snapshot("a"), plan_of(*WARM, "seeds=7,1").digest
    for batch in finished.glob("checkpoints/batch-*"):
        arrays = checkpoints.load_policies(finished, batch.name)
        checkpoints.save_policies(finished, batch.name, {name: 2 * each for name, each in arrays.items()})
    with pytest.raises(ConfigError, match=r"seed 7 .* other weights"):
        jaxdsa.run(*WARM, "seeds=7,1", out="a")
    assert snapshot("a") == before and plan_of(*WARM, "seeds=7,1").digest != digest


def test_a_sweep_takes_its_own_counterparts(reference, finished):
    plan = plan_of(*TINY, "start_from=none,finished")
    starts = [each.record.start_from and each.record.start_from.setting for each in plan.settings]
    assert starts[::2] == [None, None] and starts[1::2] == list(reference.settings)
    assert [each.id for each in plan.settings[::2]] == list(reference.settings)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("method=greedy method.alpha=0.5 seeds=7,2", "no finished run of greedy with seed 2"),
        ("method=greedy,random seeds=7", "no run of random, only of greedy"),
        ("method=greedy method.alpha=0.2 seeds=7", r"2 of its settings fit.*\n.*finished/s.*alpha=0.1"),
    ],
)
def test_a_missing_or_ambiguous_policy_is_refused(finished, arguments, message):
    with pytest.raises(ConfigError, match=message):
        plan_of(*TINY_TASK, *arguments.split(), "start_from=finished")


def test_another_shape_a_diverged_seed_and_no_folder_are_refused(finished):
    with pytest.raises(ConfigError, match=r"does not fit.*\(3, 2\).*\(10, 8\)"):
        plan_of("method=greedy", "seeds=7", "start_from=finished")
    with pytest.raises(ConfigError, match="nowhere is not a run directory"):
        plan_of("method=greedy", "start_from=nowhere")
    outcomes = read_outcomes(finished)
    Outcomes(outcomes.scores.assign(status="diverged"), outcomes.curves, outcomes.episodes).write(finished)
    with pytest.raises(ConfigError, match="seed 7 of greedy diverged"):
        plan_of(*WARM, "seeds=7")


def test_a_learner_of_the_release_that_learns_nothing_more_scores_as_it_did():
    folder = RELEASE / "gru"
    config = shutil.copy(folder / "config.yaml", "again.yaml")
    now = jaxdsa.run(config, f"start_from={folder}", "method=mappo", "method.lr=0", out="a", quiet=True).runs
    then = pd.read_csv(folder / "runs.csv").query("method == 'mappo'")
    np.testing.assert_allclose(now["eval_throughput"], then["eval_throughput"], rtol=1e-4)


def test_a_recurrent_learner_without_ids_fits_more_agents():
    def jobs(agent_id):
        plan = plan_of("method=idrqn", f"method.agent_id={agent_id}", "env.n_agents=3,5")
        few, many = (setting.job for setting in plan.settings)
        return {name: leaf.shape for name, leaf in by_path(stored_template(few)).items()}, many

    assert "its params" in misfit(*jobs(True))
    shapes, many = jobs(False)
    assert misfit(shapes, many) is None
    policy = fitted({name: np.ones((2, *shape)) for name, shape in shapes.items()}, many)
    assert policy.memory.shape[:2] == (2, 5) and all(map(np.all, jax.tree.leaves(policy.params)))

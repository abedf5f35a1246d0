"""Put each classic fault into a temporary copy of the package, and require that the test named for it fails.

    python benchmarks/faults.py [KIND ...]

The tests must first pass on the untouched copy, and a crash does not count as catching a fault.
Exits 1 if a fault goes unnoticed, or if the source no longer holds the text that one replaces.
"""

import argparse
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

ROOT = Path(__file__).parents[1]


class Fault(NamedTuple):
    what: str
    file: str  # under jaxdsa/
    right: str
    wrong: str
    test: str  # under tests/


FAULTS: dict[str, list[Fault]] = {
    "truncation": [
        Fault(
            "replay stores a time limit as a termination",
            "methods/buffer.py",
            "rewards, trajectory.terminated, age + 1",
            "rewards, trajectory.done, age + 1",
            "methods/test_probes.py::test_a_time_limit_is_not_the_end[vdn]",
        ),
        Fault(
            "the critic takes a time limit for a termination",
            "methods/actor_critic.py",
            "next_values, terminated, done,",
            "next_values, done, done,",
            "methods/test_probes.py::test_a_time_limit_is_not_the_end[mappo]",
        ),
    ],
    "last-observation": [
        Fault(
            "replay gets the scene after the reset",
            "training/rollout.py",
            "(before, decision, after, outcome)\n",
            "(before, decision, envs, outcome)\n",
            "methods/test_probes.py::test_the_bootstrap_is_from_the_true_last_observation[vdn]",
        ),
        Fault(
            "the critic bootstraps from the next episode",
            "methods/actor_critic.py",
            "jnp.where(done[-n_last:], last, next_values[-n_last:])",
            "next_values[-n_last:]",
            "methods/test_probes.py::test_the_bootstrap_is_from_the_true_last_observation[mappo]",
        ),
    ],
    "off-by-one": [
        Fault(
            "a return runs into the next episode",
            "methods/losses.py",
            "jnp.where(cut, value, (1 - lam) * value + lam * later)",
            "(1 - lam) * value + lam * later",
            "methods/test_losses.py::test_no_return_runs_into_the_next_episode",
        ),
        Fault(
            "the end of an episode is read from the wrong row",
            "methods/q_learning.py",
            "jnp.roll(batch.valid, -1, axis=0)",
            "jnp.roll(batch.valid, 1, axis=0)",
            "methods/test_q_learning.py::test_targets_stop_at_the_gap_between_episodes_and_the_gap_has_no_loss",
        ),
        Fault(
            "double Q lets the target network choose",
            "methods/q_learning.py",
            "online_greedy if self.double_q else None",
            "None",
            "methods/test_q_learning.py::test_the_target_is_the_best_legal_next_action",
        ),
    ],
    "hidden-state": [
        Fault(
            "it is cleared a step late",
            "methods/learner.py",
            "(view.age[..., None] == 0, view.alive",
            "(view.age[..., None] == 1, view.alive",
            "methods/test_q_learning.py::test_replay_gives_the_utilities_that_the_agents_acted_on[gru-0]",
        ),
        Fault(
            "training starts from the state after the rollout",
            "training/rollout.py",
            "first_memory=memory",
            "first_memory=last_memory",
            "methods/test_actor_critic.py::test_the_first_ratio_is_one_across_episodes_and_rollouts",
        ),
    ],
    "axes": [
        Fault(
            "the GRU flattens its resets agent first",
            "networks/cores.py",
            "(~first).reshape(length, -1, 1)",
            "(~first).swapaxes(1, -1).reshape(length, -1, 1)",
            "networks/test_gru.py",
        ),
        Fault(
            "advantages are flattened environment first",
            "methods/actor_critic.py",
            "old_values, targets, advantages",
            "old_values, targets, advantages.swapaxes(0, 1).reshape(actions.shape)",
            "methods/test_actor_critic.py::test_targets_and_advantages_equal_a_plain_loop",
        ),
    ],
    "mask": [
        Fault(
            "the target ignores it",
            "methods/q_learning.py",
            "agents.choose(features, mask, best, observed)",
            "agents.choose(features, True, best, observed)",
            "methods/test_probes.py::TestEveryLearner::test_a_masked_action_is_neither_played_nor_valued[vdn]",
        ),
        Fault(
            "exploration ignores it",
            "methods/parts/exploration.py",
            "epsilon * mask / mask.sum(axis=-1, keepdims=True)",
            "epsilon / q.shape[-1]",
            "methods/parts/test_exploration.py::test_exploration_stays_among_the_legal_actions",
        ),
    ],
    "nan": [
        Fault(
            "illegal actions get a logit of minus infinity",
            "methods/sampling.py",
            "_ILLEGAL = -1e30",
            "_ILLEGAL = -jnp.inf",
            "methods/test_sampling.py::test_a_masked_policy_has_finite_entropy_and_gradients",
        ),
    ],
    "key-reuse": [
        Fault(
            "all agents explore with one random number",
            "methods/q_learning.py",
            "jax.random.uniform(key, (env.n_agents,), jnp.float32)",
            "jnp.full(env.n_agents, jax.random.uniform(key))",
            "methods/test_q_learning.py::test_agents_and_environments_explore_independently",
        ),
        Fault(
            "all environments play the same episodes",
            "training/rollout.py",
            "+ jnp.arange(n_envs)",
            "+ jnp.zeros(n_envs, int)",
            "training/test_rollout.py::test_no_episode_repeats_another",
        ),
    ],
    "schedule": [
        Fault(
            "the clock counts one environment's steps",
            "training/rollout.py",
            "Clock(time * n_envs, start.total)",
            "Clock(time, start.total)",
            "training/test_rollout.py::test_the_clock_counts_the_steps_of_all_environments[4]",
        ),
        Fault(
            "the target moves only on exact multiples of its period",
            "methods/q_learning.py",
            "clock.step // self.target_period > began // self.target_period",
            "clock.step % self.target_period == 0",
            "methods/test_q_learning.py::test_warmup_and_the_target_period_count_environment_steps",
        ),
    ],
    "budget": [
        Fault(
            "it is rounded down",
            "training/budget.py",
            "math.ceil(steps / steps_per_update(method))",
            "steps // steps_per_update(method)",
            "training/test_loop.py::test_a_budget_is_rounded_up_and_every_update_happens",
        ),
        Fault(
            "the warm-up may use all of it",
            "methods/q_learning.py",
            "max(super().min_steps, self.warmup + 1)",
            "super().min_steps",
            "training/test_loop.py::test_a_budget_that_cannot_be_kept_is_refused",
        ),
    ],
    "metrics": [
        Fault(
            "partial returns enter the mean",
            "training/metrics.py",
            '(*env.episode_metrics, "return")',
            "env.episode_metrics",
            "training/test_metrics.py::test_a_return_counts_only_once_its_episode_has_ended",
        ),
        Fault(
            "evaluation counts steps after an episode's end",
            "training/evaluation.py",
            "running & ~outcome.done",
            "running",
            "training/test_evaluation.py::test_exactly_the_episodes_asked_for_count_and_each_only_until_it_ends",
        ),
    ],
    "exploring-evaluation": [
        Fault(
            "deployed agents keep their last ε",
            "methods/parts/exploration.py",
            "            return greedy\n",
            "            clock = Clock(10**9, 10**9)\n",
            "training/test_evaluation.py::test_a_q_learner_is_scored_without_exploration",
        ),
    ],
    "stale-evaluation": [
        Fault(
            "the policy is scored before the last update",
            "training/loop.py",
            "    return finish(state)",
            "    behind = init(key, env, method, steps)\n"
            "    behind = jax.lax.fori_loop(1, state.n_updates, lambda _, state: step(state), behind)\n"
            "    return finish(state)._replace(evaluation=finish(behind).evaluation)",
            "training/test_loop.py::test_each_point_covers_its_own_rollouts_and_the_final_weights_are_scored",
        ),
    ],
    "wiring": [
        Fault(
            "the mixer never reaches the optimiser",
            "methods/q_learning.py",
            "weights.mixer, played",
            "jax.lax.stop_gradient(weights.mixer), played",
            "methods/test_learners.py::test_an_update_moves_every_weight[qmix-dsa-paper]",
        ),
        Fault(
            "an activation is missing",
            "networks/agent.py",
            "nn.relu(nn.LayerNorm(epsilon=1e-3)(x) if spec.layer_norm else x)",
            "x",
            "networks/test_agent.py::test_the_id_is_added_to_the_first_dense_layer",
        ),
        Fault(
            "QMIX's weights can be negative",
            "networks/mixers.py",
            "jnp.abs(w1)",
            "w1",
            "networks/test_mixers.py::test_a_higher_utility_never_lowers_the_teams_value[qmix]",
        ),
        Fault(
            "QDN's δ can be negative",
            "networks/mixers.py",
            "jnp.abs(delta)",
            "delta",
            "networks/test_mixers.py::test_the_agents_greedy_actions_are_the_best_joint_action[qdn]",
        ),
        Fault(
            "COMA's baseline ignores the policy",
            "methods/losses.py",
            "jnp.sum(probabilities * values, axis=-1)",
            "jnp.mean(values, axis=-1)",
            "networks/test_critics.py::test_comas_baseline_equals_a_plain_loop_and_centres_the_advantage",
        ),
    ],
    "wrap-around": [
        Fault(
            "a window runs over the write head",
            "methods/buffer.py",
            " & (positions < buffer.written[ring])",
            "",
            "methods/test_buffer.py::test_the_windows_are_exactly_those_that_the_ring_still_holds[terminating-uniform]",
        ),
        Fault(
            "an observation is rebuilt from overwritten rows",
            "methods/buffer.py",
            "burn_in + env.records_per_scene - 1",
            "burn_in",
            "methods/test_buffer.py::test_the_windows_are_exactly_those_that_the_ring_still_holds[dsa-uniform]",
        ),
    ],
    "contract": [
        Fault(
            "a task recalls another scene than it showed",
            "envs/spectrum/task.py",
            "leaf[-1], coming",
            "leaf[0], coming",
            "envs/test_checker.py::test_built_in_tasks_pass",
        ),
        Fault(
            "REFIL sees nothing on a task without its own entity view",
            "envs/protocol.py",
            "jnp.arange(self.n_agents)[:, None])",
            "jnp.full((self.n_agents, 1), -1))",
            "methods/test_learners.py::test_an_update_moves_every_weight[refil-matrix-tuned]",
        ),
    ],
}


def failures(copy: Path, *tests: str) -> list[str]:
    """The message of each failure. A test that cannot be found or set up stops the script."""
    report = copy / "report.xml"
    # Without bytecode files, a changed source cannot be mistaken for the one before it.
    command = [sys.executable, "-B", "-m", "pytest", "-qx", f"--junitxml={report}"]
    done = subprocess.run([*command, *(f"tests/{test}" for test in tests)], cwd=copy, capture_output=True)
    found = [failure.get("message", "") for failure in ElementTree.parse(report).iter("failure")]
    if done.returncode != bool(found):
        sys.exit((done.stdout + done.stderr).decode())
    return found


def verdict(copy: Path, fault: Fault) -> str:
    path = copy / "jaxdsa" / fault.file
    source = path.read_text()
    if source.count(fault.right) != 1:
        return "OUTDATED"
    path.write_text(source.replace(fault.right, fault.wrong))
    found = failures(copy, fault.test)
    path.write_text(source)
    if not found:
        return "MISSED"
    return "caught" if found[0].startswith(("assert", "AssertionError", "Failed")) else "CRASHED"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("kinds", nargs="*", metavar="KIND", help=", ".join(FAULTS))
    kinds = parser.parse_args().kinds or list(FAULTS)
    if not FAULTS.keys() >= set(kinds):
        parser.error(f"the kinds are {', '.join(FAULTS)}")
    chosen = [(kind, fault) for kind in kinds for fault in FAULTS[kind]]
    with tempfile.TemporaryDirectory() as scratch:
        copy = Path(scratch)
        for folder in ("jaxdsa", "tests"):
            shutil.copytree(ROOT / folder, copy / folder, ignore=shutil.ignore_patterns("__pycache__"))
        shutil.copy(ROOT / "pyproject.toml", copy)
        if found := failures(copy, *sorted({fault.test for _, fault in chosen})):
            sys.exit(f"A test fails with no fault put in: {found[0]}")
        caught = 0
        for kind, fault in chosen:
            outcome = verdict(copy, fault)
            caught += outcome == "caught"
            print(f"{outcome:8} {kind}: {fault.what}", flush=True)
    print(f"{caught} of {len(chosen)} faults caught")
    sys.exit(caught < len(chosen))


if __name__ == "__main__":
    main()

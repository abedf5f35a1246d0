"""Rollouts, batches, replay and the target period, from the budget, the episode's length and the team's size.

They are derived for a method that has no preset for its task, and fit whatever the user chose.
"""

import dataclasses
import math
import numbers
from collections.abc import Collection
from typing import Any

import jax

from jaxdsa.envs import Env, blank_time_step
from jaxdsa.methods.actor_critic import ActorCritic
from jaxdsa.methods.protocol import Method
from jaxdsa.methods.q_learning import QLearner

_OF_BOTH = ("n_envs", "rollout_length")
_OF_Q = ("replay_ratio", "window", "burn_in", "td_lambda", "batch_size", "warmup", "target_period", "buffer")

# The steps between updates, as multiples of the budget's root: a longer run affords more and better updates.
_ROLLOUT = {"actor_critic": 1.5, "without_replay": 0.7, "with_replay": 1 / 12}
_LONGEST_SEQUENCE, _MOST_ENVS = 64, 64
_MINIBATCHES, _TD_LAMBDA = 4, 0.7
_TRANSITIONS, _TURNS = (64, 256), 1_024  # a batch has so many of the first, and near as many agents' turns
_TARGET_UPDATES = 20  # gradient steps between copies
_REPLAY_SHARE, _REPLAY_BYTES = 1 / 8, 2**26


class _Sizes:
    """A method being filled in. Each value is chosen in view of those before it and of the user's."""

    def __init__(self, method: Any, names: Collection[str]) -> None:
        self.method, self.names, self.chosen = method, names, dict[str, Any]()

    def choose(self, name: str, value: Any) -> Any:
        """The value that then holds."""
        if name in self.names:
            self.method, self.chosen[name] = dataclasses.replace(self.method, **{name: value}), value
        return getattr(self.method, name)

    def given(self, name: str, otherwise: Any) -> Any:
        return otherwise if name in self.names else getattr(self.method, name)


def sizes_of(cls: type[Method]) -> tuple[str, ...]:
    """The settings that can be derived."""
    if issubclass(cls, QLearner):
        return (*_OF_BOTH, *_OF_Q)
    return (*_OF_BOTH, "minibatches", "epochs") if issubclass(cls, ActorCritic) else ()


def rules_out_memory(method: Method, names: Collection[str]) -> bool:
    """Whether the settings other than `names` cut rollouts into single steps."""
    sizes = _Sizes(method, names)
    if isinstance(method, QLearner):
        return sizes.given("window", None) == 1 and not sizes.given("burn_in", 0)
    return sizes.given("n_envs", 0) % sizes.given("minibatches", 1) > 0


def sized(method: Method, env: Env, steps: int, names: Collection[str]) -> Method:
    """With these settings derived for a run of `steps`. `for_budget` derives them again."""
    sizes = _Sizes(method, names)
    if isinstance(method, QLearner):
        (_without_replay if method.replay.on_policy else _with_replay)(sizes, env, steps)
    else:
        _actor_critic(sizes, env, steps)
    return dataclasses.replace(sizes.method, derived=tuple(sizes.chosen.items()))


def for_budget(method: Method, env: Env, steps: int) -> Method:
    """The method that a run of `steps` trains. `make_method` could only assume the task's default budget."""
    if not method.derived or not isinstance(steps, numbers.Integral) or steps < 1:
        return method  # a budget that is none is refused where updates are counted
    names = [name for name, value in method.derived if _unchanged(getattr(method, name), value)]
    return dataclasses.replace(sized(method, env, steps, names), derived=())


def _unchanged(now: Any, derived: Any) -> bool:
    """Of a traced number only `Method.replace` can tell, and it does."""
    if now is None or derived is None:
        return now is derived
    return isinstance(now, jax.Array) or math.isclose(now, derived, rel_tol=1e-6)


def _most_envs(env: Env, wanted: int) -> int:
    return max(min(wanted, env.max_side_by_side or wanted), 1)


def _rollout(sizes: _Sizes, env: Env, steps: int, wanted: float, multiple: int) -> int:
    """About `wanted` steps, in whole episodes if those are short. The environments, a `multiple`, result."""
    fewest = sizes.given("n_envs", multiple)
    length = max(min(env.episode_length, _LONGEST_SEQUENCE, steps // fewest), 1)
    if most := sizes.given("n_envs", env.max_side_by_side):
        length *= max(int(wanted / most / length), 1)
    missing = multiple // math.gcd(multiple, fewest)  # what the user's number of environments lacks
    length = sizes.choose("rollout_length", max(length // missing, 1) * missing)
    fitting = _most_envs(env, min(round(wanted / length), steps // length))
    return sizes.choose("n_envs", max(fitting // multiple, 1) * multiple)


def _actor_critic(sizes: _Sizes, env: Env, steps: int) -> None:
    wanted = _ROLLOUT["actor_critic"] * math.sqrt(steps)
    enough = wanted >= _MINIBATCHES * sizes.given(
        "rollout_length", min(env.episode_length, _LONGEST_SEQUENCE)
    )
    n_envs = _rollout(sizes, env, steps, wanted, sizes.given("minibatches", _MINIBATCHES if enough else 1))
    minibatches = sizes.choose("minibatches", math.gcd(n_envs, _MINIBATCHES))
    sizes.choose("epochs", 4 if minibatches >= _MINIBATCHES else 8)


def _without_replay(sizes: _Sizes, env: Env, steps: int) -> None:
    wanted = _ROLLOUT["without_replay"] * math.sqrt(steps)
    n_envs = _rollout(sizes, env, steps, wanted, sizes.given("batch_size", 2))
    size = sizes.choose("batch_size", n_envs // math.gcd(n_envs, _MINIBATCHES if n_envs > 8 else 2))
    sizes.choose("replay_ratio", 2 * math.ceil(n_envs / size))  # two passes over the rollout
    sizes.choose("td_lambda", _TD_LAMBDA if sizes.method.n_step == 1 else None)
    sizes.choose("warmup", 0)


def _with_replay(sizes: _Sizes, env: Env, steps: int) -> None:
    gap = 2 ** max(round(math.log2(_ROLLOUT["with_replay"] * math.sqrt(steps))), 0)
    held = sizes.given("buffer", math.inf) / (4 * (env.episode_length + sizes.given("rollout_length", 1)))
    wanted = int(min(gap // sizes.given("rollout_length", 1), held, _MOST_ENVS))
    n_envs = sizes.choose("n_envs", _most_envs(env, wanted))
    longest = sizes.given("buffer", math.inf) / (4 * n_envs)
    length = sizes.choose("rollout_length", max(int(min(gap // n_envs, longest)), 1))
    steps = math.ceil(steps / (n_envs * length)) * n_envs * length  # as a result knows its budget
    ratio = sizes.choose("replay_ratio", max(round(n_envs * length / gap), 1))
    sizes.choose("target_period", _TARGET_UPDATES * max(n_envs * length // ratio, 1))
    sizes.choose("warmup", min(steps // 50, 10_000))

    span = _sequence(sizes, env)
    sizes.choose("td_lambda", _TD_LAMBDA if sizes.method.n_step == 1 and span > 1 else None)
    transitions = min(max(_TURNS // env.n_agents, _TRANSITIONS[0]), _TRANSITIONS[1])
    sizes.choose("batch_size", max(transitions // span, 4))

    ts = blank_time_step(env)
    affordable = _REPLAY_BYTES // (4 * (ts.obs.size + ts.global_state.size) + ts.action_mask.size + 16)
    sizes.choose(
        "buffer", max(min(int(_REPLAY_SHARE * steps), affordable), 4 * sizes.method.smallest_buffer(env))
    )


def _sequence(sizes: _Sizes, env: Env) -> int:
    """The length of a replayed sequence. A memory learns from whole episodes, unless those are long."""
    method, window = sizes.method, None
    if not method.has_memory:
        window = max(
            min(env.episode_length, 8), method.n_step, 1 + (sizes.given("td_lambda", None) is not None)
        )
    elif sizes.given("burn_in", 0) or (
        env.episode_length > _LONGEST_SEQUENCE and not method.encoder.remembers
    ):
        window = max(_LONGEST_SEQUENCE // 2, method.n_step)
    window = sizes.choose("window", window)
    warms_up = method.has_memory and window and "window" in sizes.names
    sizes.choose("burn_in", _LONGEST_SEQUENCE // 4 if warms_up else 0)
    return window or env.episode_length

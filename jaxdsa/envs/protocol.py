"""What a task is. Methods and training know tasks through this module alone."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

import jax
import jax.numpy as jnp
from flax import struct
from jax import Array

from jaxdsa.errors import ConfigError
from jaxdsa.settings import Settings, declarations, file_type, read


class TimeStep(struct.PyTreeNode):
    """What `reset` and `step` return, for N agents with A actions each."""

    obs: Array  # float32 [N, D]
    global_state: Array  # float32 [S], for training only
    action_mask: Array  # bool [N, A]; a dead agent keeps one legal action
    alive: Array  # bool [N]
    reward: Array  # float32 [N]
    terminated: Array  # bool []: the episode is over and nothing follows
    truncated: Array  # bool []: the episode was cut off, so learners bootstrap
    metrics: dict[str, Array] = struct.field(default_factory=dict)  # finite scalars
    extras: dict[str, Any] = struct.field(default_factory=dict)  # what only some methods read
    weights: dict[str, Array] = struct.field(default_factory=dict)  # of this step in a metric's mean


class Scene(NamedTuple):
    """The part of a time step that replay has to give back."""

    obs: Array
    global_state: Array
    action_mask: Array
    alive: Array


class Entities(NamedTuple):
    """A scene as a table of E entities, agents first, of which each agent can see up to M."""

    table: Array  # float32 [E, F], for training only
    present: Array  # bool [E]
    seen: Array  # float32 [N, M, G]: an agent's own picture of an entity; row 0 is itself
    seen_index: Array  # int32 [N, M]: the entity that each row shows, or -1 if it is hidden


class Heard(NamedTuple):
    """What each radio has found out in the last slot, and knows of the coming one. Arrays start [..., N]."""

    action: Array  # int32: its last action, or -1 if it had nothing to send or has only just started
    signal: Array  # of order 1, and 0 without an ACK
    legal: Array  # bool [..., N, A]
    park: Array  # int32: where it can wait, which is the idle action or else channel 0
    sensed: Array | None  # float32 [..., N, A]: 1 for a channel that seems busy
    backlog: Array | None  # 0 if its queue is empty, and 1 if that is full


class View(NamedTuple):
    """The situation in which the agents act. Only training may look at `global_state`."""

    obs: Array  # [N, D]
    global_state: Array  # [S]
    action_mask: Array  # [N, A]
    alive: Array  # [N]
    last_action: Array  # int32 [N], -1 at the start of an episode
    age: Array  # int32 []: steps played in this episode
    extras: dict[str, Any]  # the keys that the method reads

    @property
    def scene(self) -> Scene:
        return Scene(self.obs, self.global_state, self.action_mask, self.alive)

    def entities(self, env: "Env") -> Entities:
        """The task's entity view, for views with any batch axes."""
        mapped: Any = env.entities
        for _ in self.age.shape:
            mapped = jax.vmap(mapped)
        return mapped(self.scene)


class Env(Settings):
    """A task. Give it `n_agents`, `n_actions`, `episode_length`, `reset` and `step`; the rest is optional."""

    if TYPE_CHECKING:  # each may be a setting, a class attribute or a property

        @property
        def n_agents(self) -> int: ...
        @property
        def n_actions(self) -> int: ...
        @property
        def episode_length(self) -> int: ...

    family: ClassVar[str] = "other"  # selects presets
    traits: ClassVar[tuple[str, ...]] = ()  # each adds its layer to the family's preset, in this order
    default_steps: ClassVar[int] = 100_000
    main_metric: ClassVar[str] = "return"
    objective: ClassVar[str | None] = None  # what ranks a population, if not the main metric
    table_metrics: ClassVar[tuple[str, ...]] = ("return",)
    episode_metrics: ClassVar[tuple[str, ...]] = ()  # read on an episode's last step only
    lower_is_better: ClassVar[tuple[str, ...]] = ()
    metric_prices: ClassVar[dict[str, tuple[str, ...]]] = {}  # {one won by doing less: those that suffer}
    units: ClassVar[dict[str, str]] = {}
    cost_metric: ClassVar[str | None] = None  # the mean of ts.extras["cost"] over the living agents
    safe_action: ClassVar[int | None] = None  # an action that has no cost, if there is one
    on_host: ClassVar[bool] = False  # a step waits for other processes
    max_side_by_side: ClassVar[int | None] = None  # episodes at once, if each takes a program of its own

    def reset(self, key: Array) -> tuple[Any, TimeStep]:
        """The state and time step at the start of an episode."""
        raise NotImplementedError

    def step(self, key: Any, state: Any, actions: Array) -> tuple[Any, TimeStep]:
        """Play int32[N] actions. Never resets, and ends the episode within `episode_length` steps."""
        raise NotImplementedError

    def reset_if(self, key: Array, wanted: Array | bool) -> tuple[Any, TimeStep]:
        """As `reset`, but the result is used only if `wanted`. A task with a dear reset can then skip it."""
        return self.reset(key)

    @classmethod
    def named_modules(cls, settings: Mapping[str, Any]) -> tuple[str, ...]:
        """The modules that a task with these settings imports. A stored folder needs leave to name them."""
        return ()

    def at_step(self, step: Array) -> Self:
        """The task as it is after `step` environment steps of training."""
        return self

    def for_evaluation(self) -> Self:
        """The task as policies are scored on it."""
        return self

    def is_held_out(self, trained: Self) -> bool:
        """Whether evaluation meets what training on `trained` never did: another form, or another file."""
        other_file = trained is not self and not _digests(self) <= _digests(trained)
        return other_file or self.for_evaluation() is not self

    def retested(self, changes: dict[str, Any]) -> dict[str, Any]:
        """All settings to change, when policies trained on this task are to be scored with `changes`."""
        return changes

    def check_budget(self, steps: int) -> None:
        """Raise ConfigError if a setting makes no sense in a run of this length."""

    def check_cost_limit(self, limit: float) -> None:
        """Raise ConfigError if no policy can keep the mean cost this low."""

    def exact_values(self) -> dict[str, dict[str, float]]:
        """Known evaluation results, as {policy or bound: {metric: value}}."""
        return {}

    def describe(self) -> str:
        """A line for the plan and captions, with what the settings imply. They list changed settings too."""
        return f"{self.n_agents} agents, {self.n_actions} actions"

    def describe_observation(self) -> list[tuple[int, str]]:
        """An agent's observation as consecutive blocks of (width, meaning), for an exported policy."""
        return []

    def snapshot(self, state: Any) -> dict[str, Array]:
        """Small arrays to keep, beside the actions played in `state`, for a picture of one episode."""
        return {}

    def entities(self, scene: Scene) -> Entities:
        """The entity view. By default the agents are the entities, and each sees itself."""
        state = jnp.broadcast_to(scene.global_state, (self.n_agents, *scene.global_state.shape))
        table = jnp.concatenate([scene.obs, state], axis=-1)
        return Entities(table, scene.alive, scene.obs[:, None], jnp.arange(self.n_agents)[:, None])

    def heard(self, obs: Array, action_mask: Array) -> Heard:
        """Observations [..., N, D] as a radio's news, for `encoder=channels`."""
        raise ConfigError(f"encoder=channels needs a task with channels, and {type(self).__name__} has none.")

    def difference_rewards(self, state: Any, actions: Array) -> Array:
        """[N]: how much less all agents together would earn in this step if each one kept out of it."""
        raise NotImplementedError

    # Shortcuts. They change speed and memory, never results, and `check_env` holds a task to that.

    terminates: ClassVar[bool] = True  # False promises that every episode runs to `episode_length`
    masks_actions: ClassVar[bool] = True  # False promises that a living agent may take any action

    @property
    def episode_step(self) -> int:
        """Every episode lasts a multiple of this."""
        return 1 if self.terminates else self.episode_length

    def draw(self, key: Array) -> Any:
        """What `step` gets in place of `key`. Random numbers drawn here are drawn for a rollout at once."""
        return key

    @property
    def records_per_scene(self) -> int:
        """How many consecutive records `recall` needs."""
        return 1

    def record(self, state: Any, ts: TimeStep) -> Any:
        """What replay stores for one step."""
        return Scene(ts.obs, ts.global_state, ts.action_mask, ts.alive)

    def recall(self, records: Any) -> Scene:
        """The scene, from the latest records, oldest first. Those from before the episode are all zero."""
        return jax.tree.map(lambda leaf: leaf[-1], records)

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        # Inherited shortcuts describe the parent's dynamics: they would bypass a subclass's own.
        if {"reset", "step"} & vars(cls).keys():
            shortcuts = "terminates", "masks_actions", "draw", "records_per_scene", "record", "recall"
            for name in (*shortcuts, "difference_rewards", *["reset_if"] * ("reset" in vars(cls))):
                if name not in vars(cls):
                    setattr(cls, name, vars(Env)[name])


def _digests(env: Env) -> set[str]:
    files = (read(env, name) for name, declared in declarations(env).items() if file_type(declared))
    return {file.digest for file in files if file}


@jax.jit
def _reset(env: Env) -> tuple[Any, TimeStep]:
    return env.reset(jax.random.key(0))


def blank_time_step(env: Env) -> TimeStep:
    """The shapes and types of a task's time steps. Nothing is computed."""
    return _reset.eval_shape(env)[1]

"""The step of an agent with `encoder=channels`, which takes what a radio heard in place of an observation."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxdsa.envs import Env, Heard, make_env
from jaxdsa.experiments.policies.agent_step import AgentStep, flat, unflat
from jaxdsa.experiments.policies.convert import Port
from jaxdsa.networks.agent import AgentInputs


@dataclasses.dataclass(frozen=True, kw_only=True)
class RadioStep(AgentStep):
    heard: Heard  # an example, for what the task has

    @property
    def _idles(self) -> bool:
        return bool(np.any(self.heard.park))

    def other_band(self) -> Env:
        """A task that gives the same inputs, on another number of channels."""
        return make_env(
            "dsa",
            n_agents=self.env.n_agents,
            n_channels=11 if self.env.n_actions < 10 else 5,
            idle_action=self._idles,
            pu_sensing=self.heard.sensed is not None,
            arrival_rate=None if self.heard.backlog is None else 0.5,
        )

    def _agent_inputs(self, row: dict[str, Any]) -> AgentInputs:
        mask = row["action_mask"]
        park = jnp.asarray(mask.shape[0] - 1 if self._idles else 0, jnp.int32)
        heard = Heard(row["last_action"], row["signal"], mask, park, row.get("sensed"), row.get("backlog"))
        inputs = AgentInputs(heard, first=row["age"] == 0, alive=jnp.bool(True))
        return jax.tree.map(lambda leaf: jnp.asarray(leaf)[None, None], inputs)

    def _observed_ports(self) -> list[Port]:
        idle = " The highest is to idle." * self._idles
        ports = [
            Port(
                "last_action", "int64", (), f"Its last action; -1 at the start or with nothing to send.{idle}"
            ),
            Port("signal", "float32", (), "log(1 + SNR) / log(1 + mean SNR) of that slot; 0 without an ACK."),
        ]
        if self.heard.sensed is not None:
            meaning = "1 for each channel that seems busy in the coming slot; otherwise 0."
            ports.append(Port("sensed", "float32", (self._actions,), meaning))
        if self.heard.backlog is not None:
            ports.append(Port("backlog", "float32", (), "log(1 + queue) / log(1 + queue_size)."))
        return ports

    def _split(self, memory: Any) -> tuple[dict[int, Array], dict[int, Array]]:
        """The arrays with a row for each channel and the others, by their places among the leaves."""
        one, two = (jax.tree.leaves(self._blank_memory(n_actions)) for n_actions in (1, 2))
        leaves = dict(enumerate(jax.tree.leaves(memory)))
        per_channel = {i: leaves.pop(i) for i in [*leaves] if self.any_band and one[i].shape != two[i].shape}
        return per_channel, leaves

    def packed(self, memory: Any, age: ArrayLike) -> dict[str, Array]:
        per_channel, others = self._split(memory)
        return super().packed(others, age) | (
            {"channel_memory": jax.vmap(flat)(per_channel)} if per_channel else {}
        )

    def _unpacked(self, row: dict[str, Any], like: Any) -> Any:
        per_channel, others = self._split(like)
        leaves = super()._unpacked(row, others)
        if per_channel:
            leaves |= jax.vmap(unflat, (0, 1), 1)(row["channel_memory"], per_channel)
        return jax.tree.unflatten(jax.tree.structure(like), [leaves[place] for place in sorted(leaves)])


def heard_rows(heard: Heard) -> dict[str, Any]:
    """Under the names of a model's inputs."""
    named = {"last_action": heard.action.astype(np.int64), "signal": heard.signal}
    return named | {name: x for name in ("sensed", "backlog") if (x := getattr(heard, name)) is not None}

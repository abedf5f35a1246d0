"""Mixers: from the agents' utilities to the value of the joint action."""

import functools
from typing import Any, ClassVar, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array
from jax.lax import stop_gradient

from jaxdsa.errors import ConfigError
from jaxdsa.networks.layers import MLP, Attention, Dense, several_mlps
from jaxdsa.networks.part import Part
from jaxdsa.settings import setting

_TINY = 1e-10  # keeps a weight strictly positive


class Team(NamedTuple):
    """What a mixer may use. Every array starts with the same batch axes."""

    utilities: Array  # [..., N]: each agent's Q at its action
    best: Array  # [..., N]: each agent's highest legal Q
    actions: Array  # one-hot [..., N, A]
    state: Array  # [..., S]
    features: Array  # [..., N, H]: each agent's last hidden layer
    entities: Any = None  # the task's `Entities`, if the mixer needs them

    @property
    def state_and_actions(self) -> Array:
        return jnp.concatenate([self.state, self.actions.reshape(*self.state.shape[:-1], -1)], axis=-1)


class Mixer(Part):
    """Subclass this and define `__call__`. Fields with defaults become settings of the method."""

    traces_floats: ClassVar[bool] = False
    per_agent: ClassVar[bool] = False  # returns [..., N]: each agent learns by itself
    needs_entities: ClassVar[bool] = False

    def __call__(self, team: Team) -> Array:
        """Q_tot, of shape [...]."""
        raise NotImplementedError

    def penalty(self, team: Team, greedy: Team, value: Array) -> Array | float:
        """Added to each squared TD error. `value` is this mixer's output for `team`."""
        return 0.0


class Independent(Mixer):
    """No mixing (Tan 1993)."""

    per_agent: ClassVar[bool] = True

    def __call__(self, team: Team) -> Array:
        return team.utilities


class Vdn(Mixer):
    """The sum (Sunehag et al. 2018)."""

    def __call__(self, team: Team) -> Array:
        return team.utilities.sum(axis=-1)


def monotonic(utilities: Array, w1: Array, b1: Array, w2: Array, offset: Array) -> Array:
    """QMIX's mixing network, for weights w1 [..., N, M] and w2 [..., M] that are not negative."""
    return jnp.sum(nn.elu(jnp.sum(utilities[..., None] * w1, axis=-2) + b1) * w2, axis=-1) + offset


def duplex(
    team: Team, scale: Array | float, shift: Array | float, weight: Array | float, stop: bool
) -> Array:
    """Σ V_i + Σ weight_i A_i for U_i = scale_i Q_i + shift_i, V_i = max U_i and A_i = U_i - V_i."""
    advantages = scale * (team.utilities - team.best)
    advantages = stop_gradient(advantages) if stop else advantages
    return jnp.sum(scale * team.utilities + shift + (weight - 1) * advantages, axis=-1)


class _Hypernetworks(Mixer):
    mixer_hidden: int = setting(64, "Width of the mixer's hidden layers.", low=1, high=8_192)


class Qmix(_Hypernetworks):
    """A monotonic network whose weights depend on the state (Rashid et al. 2018)."""

    mixing_units: int = setting(32, "Units of the mixing layer.", low=1, high=8_192)

    @nn.compact
    def __call__(self, team: Team) -> Array:
        state, units, hidden = team.state, self.mixing_units, [self.mixer_hidden]
        w1 = MLP(hidden, team.utilities.shape[-1] * units)(state).reshape(*team.utilities.shape, units)
        w2, b1, offset = MLP(hidden, units)(state), Dense(units)(state), MLP([units], 1)(state)
        return monotonic(team.utilities, jnp.abs(w1), b1, jnp.abs(w2), offset[..., 0])


class Qplex(_Hypernetworks):
    """Duplex dueling, with advantage weights that see the joint action (Wang et al. 2021)."""

    mixer_heads: int = setting(4, "Heads whose advantage weights are summed.", low=1, high=64)

    @nn.compact
    def __call__(self, team: Team) -> Array:
        state, n, hidden = team.state, team.utilities.shape[-1], [self.mixer_hidden]
        per_head = functools.partial(several_mlps, self.mixer_heads)
        weight = jnp.sum(
            (jnp.abs(per_head(hidden, 1)(state)) + _TINY)
            * nn.sigmoid(per_head(hidden, n)(state))
            * nn.sigmoid(per_head(hidden, n)(team.state_and_actions)),
            axis=0,
        )
        w, b = several_mlps(2, hidden, n)(state)
        return duplex(team, jnp.abs(w) + _TINY, b, weight, stop=True)


class Qdn(_Hypernetworks):
    """QDN's Stochastic_Net and Competitive_Net: duplex dueling through noisy layers. See docs/qdn.md."""

    mixer_noise: float = setting(0.5, "Initial noise scale σ₀ of the mixer; 0 removes the noise.", low=0)
    stochastic_net: bool = setting(True, "Transform each utility by the state; if off, w = 1 and b = 0.")
    competitive_net: bool = setting(True, "Weight each advantage by δ; if off, δ = 1.")
    delta_input: str = setting(
        "state", "What δ sees; joint_action is an extension.", choices=("state", "joint_action")
    )
    literal_eq6: bool = setting(False, "Use ΣU + ΣδA (Eq. 6) in place of ΣS + ΣδA (Algorithm 1).")
    stop_advantage_gradient: bool = setting(True, "Stop the gradient through the advantages, as QPLEX does.")

    @nn.compact
    def __call__(self, team: Team) -> Array:
        hidden, n = [self.mixer_hidden], team.utilities.shape[-1]
        w, b, delta = jnp.ones(()), jnp.zeros(()), jnp.ones(())
        if self.stochastic_net:
            w, b = several_mlps(2, hidden, n, sigma=self.mixer_noise, name="stochastic_net")(team.state)
        if self.competitive_net:
            seen = team.state if self.delta_input == "state" else team.state_and_actions
            delta = MLP(hidden, n, sigma=self.mixer_noise, name="competitive_net")(seen)
        w, delta = jnp.abs(w) + _TINY, jnp.abs(delta) + _TINY
        return duplex(team, w, b, delta + self.literal_eq6, self.stop_advantage_gradient)


def qtran_gaps(
    utilities: Array, best: Array, joint: Array, greedy_joint: Array, offset: Array
) -> tuple[Array, Array]:
    """L_opt and L_nopt (Son et al. 2019, Sec. 3.4), from the summed utilities and the joint network."""
    at_greedy = best - stop_gradient(greedy_joint) + offset
    at_played = utilities - stop_gradient(joint) + offset
    return at_greedy**2, jnp.minimum(at_played, 0) ** 2


class Qtran(_Hypernetworks):
    """QTRAN-base: a free joint network learns by TD, and penalties tie the utilities to it."""

    opt_weight: float = setting(1.0, "Weight of the loss at the greedy joint action.", low=0)
    nopt_weight: float = setting(0.1, "Weight of the loss at the other joint actions.", low=0)

    def setup(self) -> None:
        self.state_value = MLP([self.mixer_hidden] * 2, 1)

    @nn.compact
    def __call__(self, team: Team) -> Array:
        pairs = jnp.concatenate([team.features, team.actions], axis=-1)
        encoded = MLP([pairs.shape[-1]], pairs.shape[-1])(pairs).sum(axis=-2)
        return MLP([self.mixer_hidden] * 2, 1)(jnp.concatenate([team.state, encoded], axis=-1))[..., 0]

    def penalty(self, team: Team, greedy: Team, value: Array) -> Array:
        offset = self.state_value(team.state)[..., 0]
        opt, nopt = qtran_gaps(team.utilities.sum(-1), team.best.sum(-1), value, self(greedy), offset)
        return self.opt_weight * opt + self.nopt_weight * nopt


class AttentionMixer(Qmix):
    """QMIX whose hypernetworks attend over the entities (Iqbal et al. 2021)."""

    mixer_heads: int = setting(4, "Attention heads of each hypernetwork.", low=1, high=64)

    needs_entities: ClassVar[bool] = True

    def check(self) -> None:
        if self.mixer_hidden % self.mixer_heads:
            raise ConfigError(f"mixer_heads={self.mixer_heads} must divide mixer_hidden={self.mixer_hidden}.")

    @nn.compact
    def __call__(self, team: Team, pairs: Array | None = None) -> Array:
        """With G masks `pairs` [G, ..., N, E], mixes G × N utilities, each block weighted under its mask."""
        table, present = team.entities.table, team.entities.present
        agents = present[..., : team.best.shape[-1], None]
        everything = agents & present[..., None, :]

        def rows(name: str, visible: Array) -> Array:
            attention = Attention(self.mixer_hidden, self.mixer_heads, name=f"{name}_attention")
            output = Dense(self.mixing_units, name=name)
            return jnp.concatenate([output(attention(table, mask)) * agents for mask in visible], axis=-2)

        def mean_row(name: str) -> Array:
            return rows(name, everything[None]).mean(axis=-2)

        w1 = jax.nn.softmax(rows("w1", everything[None] if pairs is None else everything & pairs))
        utilities = team.utilities * jnp.tile(agents[..., 0], 1 if pairs is None else len(pairs))
        return monotonic(
            utilities, w1, mean_row("b1"), jax.nn.softmax(mean_row("w2")), mean_row("v").mean(-1)
        )


MIXERS: dict[str, type[Mixer]] = {
    "none": Independent,
    "vdn": Vdn,
    "qmix": Qmix,
    "qplex": Qplex,
    "qdn": Qdn,
    "qtran": Qtran,
    "attention": AttentionMixer,
}

"""What each built-in diagnostic is, and how trouble shows in it, in the order of the page."""

from typing import Literal, NamedTuple

# "auto" is logarithmic where the values span decades. "unit" runs from -1 to 1.
Scale = Literal["auto", "linear", "from zero", "unit"]


class Meaning(NamedTuple):
    title: str
    what: str
    trouble: str
    scale: Scale = "auto"


USERS_OWN = "Logged by one of this method's parts."
MEANINGS = {
    "loss": Meaning(
        "Loss",
        "What the optimiser minimises. It need not fall, since the data moves with the policy.",
        "spikes, or growth by decades. Lower lr.",
    ),
    "grad_norm": Meaning(
        "Gradient norm",
        "The gradient's length before clipping; in an actor-critic, the actor's.",
        "growth by decades (lr is too high), or a fall to 0 (dead units, or a policy that is certain).",
    ),
    "td_error": Meaning(
        "TD error",
        "The mean distance between Q and its target.",
        "growth without end. Lower lr or gamma.",
    ),
    "q": Meaning(
        "Mean Q",
        "The value of the actions taken, which should settle near the mean reward / (1 − gamma).",
        "far above that (overestimation), or stuck near one step's reward although gamma is above 0.",
    ),
    "target": Meaning(
        "Mean target",
        "The reward plus the target network's discounted value, which Q follows.",
        "flat from the start although gamma is above 0: nothing is bootstrapped.",
    ),
    "target_gap": Meaning(
        "Target network's lag",
        "How far its weights are from the online network's, as a share of their norm.",
        "it only grows, so the target network never moves. Lower target_period, or raise target_rate.",
    ),
    "epsilon": Meaning(
        "Exploration rate ε",
        "The chance of a random action in training.",
        "at its floor before the score has risen, or still high at the end. Change anneal.",
        "from zero",
    ),
    "temperature": Meaning(
        "Temperature",
        "Of the softmax over Q from which actions are drawn in training.",
        "far above the gaps between Q values (random play), or far below them early on.",
    ),
    "entropy": Meaning(
        "Policy entropy",
        "In nats: ln(actions) is uniform play, and 0 is certainty.",
        "it falls to 0 while the score is still low (raise entropy), or never falls (lower it).",
        "from zero",
    ),
    "approx_kl": Meaning(
        "Approximate KL",
        "How far an update moves the policy from the one that played.",
        "above about 0.1 (lower lr or epochs), or near 0 while the score is low (nothing is learned).",
    ),
    "clip_fraction": Meaning(
        "Clipped share",
        "The share of probability ratios outside PPO's clip range.",
        "above about 0.3: the steps are too large.",
        "from zero",
    ),
    "value_loss": Meaning("Value loss", "The critic's error on its targets.", "growth by decades."),
    "critic_grad_norm": Meaning(
        "Critic's gradient norm", "Its length before clipping.", "growth by decades."
    ),
    "explained_variance": Meaning(
        "Explained variance",
        "The share of the targets' variance that the critic predicts. Noisy rewards keep it below 1.",
        "below 0, where a constant would predict better.",
        "unit",
    ),
    "imagined_loss": Meaning(
        "Imagined loss", "REFIL's TD loss on random groups of entities.", "as for the loss."
    ),
    "cost_price": Meaning(
        "Price of cost",
        "The Lagrange multiplier that holds the policy to its cost_limit.",
        "it rises to the end: the limit is not yet kept.",
    ),
}

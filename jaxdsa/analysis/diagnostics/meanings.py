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
        "a spike of several decades, or growth without end. Lower lr.",
    ),
    "grad_norm": Meaning(
        "Gradient norm",
        "The gradient's length before clipping; in an actor-critic, the actor's.",
        "growth by decades (lr is too high), or a fall to 0 (dead units, or a policy that is certain).",
    ),
    "td_error": Meaning(
        "TD error",
        "The mean distance between Q and its target.",
        "a spike far above the rewards, or growth without end. Lower lr.",
    ),
    "q": Meaning(
        "Mean Q",
        "The value of the actions taken, which should settle near the mean reward / (1 − gamma).",
        "far above that (overestimation), or stuck near one step's reward although gamma is above 0.",
    ),
    "target": Meaning(
        "Mean target",
        "The reward plus the target network's discounted value, which Q follows.",
        "it stays near the mean reward although gamma is above 0: nothing is bootstrapped.",
    ),
    "target_gap": Meaning(
        "Target network's lag",
        "How far its weights are from the online network's, as a share of their norm.",
        "it never falls back, so the target network does not move. Lower target_period.",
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
        "a peak above about 0.1 (lower lr), or near 0 while the score is low (nothing is learned).",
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
        "The share of the targets' variance that the critic predicts. It is NaN if they do not vary.",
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

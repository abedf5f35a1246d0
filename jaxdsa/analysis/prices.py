"""Whether a lead on a metric was bought by doing less, such as a short delay by starving a user."""

import math

from jaxdsa.analysis.study import Setting, Study

# A loss of this share counts even where the seeds are too few to show it.
CLEAR_LOSS = 0.05


def prices_paid(study: Study, phase: str, leader: Setting, other: Setting) -> list[str]:
    """The prices of the reported metric on which `leader` is worse than `other`."""
    return [price for price in study.prices if is_worse(study, phase, price, leader, other)]


def is_worse(study: Study, phase: str, metric: str, setting: Setting, other: Setting) -> bool:
    ours, theirs = (each.mean(f"{phase}_{metric}") for each in (setting, other))
    scale = max(abs(ours.value), abs(theirs.value))
    noise = math.hypot(ours.high - ours.value, theirs.high - theirs.value)
    loss = study.sign_of(metric) * (theirs.value - ours.value)
    # A comparison with NaN is false: one seed has no interval, and a metric may be unmeasured.
    return loss > CLEAR_LOSS * scale or loss > noise + 1e-6 * scale

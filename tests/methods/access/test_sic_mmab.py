import jax
import numpy as np
import pytest

from jaxdsa import make_env, make_method
from jaxdsa.methods.access.radio import Network
from jaxdsa.methods.access.sic_mmab import COUNTING, EXPLORING, SEATING, SETTLED, TALKING
from tests.methods.access.bench import Bernoulli, watch


@pytest.fixture(scope="module")
def five_users():
    """On 8 channels with PUs: the collision flag keeps them out of the messages."""
    return watch("sic_mmab", make_env("dsa", n_agents=5), 24_000, runs=2, memory=True)


def test_the_stages_have_their_lengths(five_users):
    stage = five_users.memory.stage
    assert (stage == stage[:1, :, :1]).all()
    ends = 1 + np.flatnonzero(np.diff(stage[0, :, 0], prepend=SEATING))
    assert np.diff(ends, prepend=0)[:6].tolist() == [220, 16, 8 * 2**4, 20 * 8 * 5, 8 * 2**5, 20 * 8 * 6]
    assert not (stage == SETTLED).any()  # identical channels cannot be told apart


def test_exploring_radios_never_collide(five_users):
    exploring = five_users.memory.stage[:, :-1] == EXPLORING
    assert exploring.mean() > 0.5
    assert five_users.alone[:, 1:][exploring].all()


def test_all_radios_pool_the_same_sums(five_users):
    memory = five_users.memory
    decided = 1 + np.flatnonzero((memory.stage[0, :-1, 0] == TALKING) & (memory.stage[0, 1:, 0] == EXPLORING))
    assert len(decided) == 6
    sent = np.floor(memory.earned[:, decided]).sum(axis=2).cumsum(axis=1)
    assert (memory.pooled[:, decided] == sent[:, :, None]).all()

    explored = (memory.stage[:, : decided[-1]] == EXPLORING) * five_users.reward[:, 1 : decided[-1] + 1] / 10
    # 240 sums are rounded in each run. Rounding them all down would lose about 120.
    assert sent[:, -1].sum(axis=-1) == pytest.approx(explored.sum(axis=(1, 2)), abs=25)


def test_counting_gives_every_seating_its_size_and_ranks():
    method, network = make_method("sic_mmab", make_env("dsa")), Network(8, False, 8)
    present = (np.arange(1, 256)[:, None] >> np.arange(8)) & 1 == 1

    def seated(channel):
        memory = method.start(network, channel, 24_000)
        return memory.enter(COUNTING, seat=memory.seat._replace(channel=channel))

    def count(present):
        def slot(memory, _):
            memory, actions = jax.vmap(lambda m: method.choose(network, m, np.zeros(3), None))(memory)
            feedback = {
                "collided": ((actions == actions[:, None]) & present).sum(1) > 1,
                "rate": 0.0 * actions,
            }
            return jax.vmap(lambda *own: method.hear(network, *own))(memory, actions, feedback), None

        return jax.lax.scan(slot, jax.vmap(seated)(np.arange(8)), length=16)[0]

    memory = jax.device_get(jax.jit(jax.vmap(count))(present))
    assert (memory.stage == EXPLORING).all()
    assert (memory.n_radios == present.sum(1, keepdims=True))[present].all()
    assert (memory.rank == present.cumsum(1) - 1)[present].all()


def test_the_best_arms_are_accepted_one_by_one():
    env = Bernoulli(n_agents=3, means=(0.05, 0.95, 0.35, 0.55, 0.7))
    log = watch("sic_mmab", env, 12_000, memory=True, max_rate=1)
    assert set((log.memory.stage == SETTLED).sum(-1).ravel()) == {0, 1, 2, 3}
    assert (np.sort(log.actions[:, -1_000:]) == [1, 3, 4]).all()


def test_with_a_channel_each_all_settle_at_the_first_decision():
    log = watch("sic_mmab", Bernoulli(n_agents=3), 400, memory=True, max_rate=1)
    slots = 49 + 6 + 3 * 2**3 + 6 * 3 * 4
    assert ((log.memory.stage == SETTLED).argmax(axis=1) == slots - 1).all()
    assert log.alone[:, slots:].all()

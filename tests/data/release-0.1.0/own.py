import flax.linen as nn

import jaxdsa


class Weighted(jaxdsa.Mixer):
    width: int = jaxdsa.setting(4, "Width of the hidden layer.", low=1)

    @nn.compact
    def __call__(self, team):
        hidden = nn.relu(nn.Dense(self.width)(team.state))
        return (nn.softplus(nn.Dense(team.utilities.shape[-1])(hidden)) * team.utilities).sum(axis=-1)

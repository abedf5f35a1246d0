# Table 16, right: a penalty for sending over a primary user.
# The paper's "TP" here is the penalised reward of a slot. The values below are 120 times that, an episode's return.
method: mappo
env.pu_penalty: [0, 0.5, 1, 2]
preset: paper
seeds: [42, 123, 456, 789, 1024]
published:
  - {source: Table 16 × 120, env.pu_penalty: 0, return: 132.36}
  - {source: Table 16 × 120, env.pu_penalty: 0.5, return: 110.4}
  - {source: Table 16 × 120, env.pu_penalty: 1, return: 87.84}
  - {source: Table 16 × 120, env.pu_penalty: 2, return: 42.24}

# Table 16, left: users may stay silent.
method: [ippo, vdn]
env.idle_action: true
preset: paper
seeds: [42, 123, 456, 789, 1024]
published:
  - {source: Table 16, method: ippo, throughput: 1.109, pu_collision: 0.369}
  - {source: Table 16, method: vdn, throughput: 0.300, pu_collision: 0.328}

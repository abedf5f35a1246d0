# Table 15: each user also observes which channels the primary users hold.
method: [ippo, mappo, vdn, qplex]
env.pu_sensing: [false, true]
preset: paper
seeds: [42, 123, 456, 789, 1024]
published:
  - {source: Table 15, method: ippo, env.pu_sensing: false, throughput: 1.101}
  - {source: Table 15, method: ippo, env.pu_sensing: true, throughput: 1.102}
  - {source: Table 15, method: mappo, env.pu_sensing: false, throughput: 1.104}
  - {source: Table 15, method: mappo, env.pu_sensing: true, throughput: 1.105}
  - {source: Table 15, method: vdn, env.pu_sensing: false, throughput: 0.342}
  - {source: Table 15, method: vdn, env.pu_sensing: true, throughput: 0.292}
  - {source: Table 15, method: qplex, env.pu_sensing: false, throughput: 0.434}
  - {source: Table 15, method: qplex, env.pu_sensing: true, throughput: 0.405}

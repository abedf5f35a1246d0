# Table 12: 200, 300 and 350 episodes of training.
method: [vdn, qplex, ippo, mappo]
steps: [24_000, 36_000, 42_000]
preset: paper
seeds: [42, 123, 456, 789, 1024]
published:
  - {source: Table 12, method: vdn, steps: 24_000, throughput: 0.342}
  - {source: Table 12, method: vdn, steps: 36_000, throughput: 0.238}
  - {source: Table 12, method: vdn, steps: 42_000, throughput: 0.220}
  - {source: Table 12, method: qplex, steps: 24_000, throughput: 0.434}
  - {source: Table 12, method: qplex, steps: 36_000, throughput: 0.261}
  - {source: Table 12, method: ippo, steps: 24_000, throughput: 1.101}
  - {source: Table 12, method: ippo, steps: 36_000, throughput: 1.105}
  - {source: Table 12, method: ippo, steps: 42_000, throughput: 1.130}
  - {source: Table 12, method: mappo, steps: 24_000, throughput: 1.104}
  - {source: Table 12, method: mappo, steps: 42_000, throughput: 1.120}

# Table 2: a local critic against a central one. The last entry differs from ippo in the critic alone.
method: [ippo, mappo, {name: ippo, label: ippo central, critic: central}]
preset: paper
seeds: [42, 123, 456, 789, 1024]
published:
  - {source: Table 2, method: ippo, throughput: 1.116}
  - {source: Table 2, method: mappo, throughput: 1.113}

# Tables 4 and 17: Boltzmann against ε-greedy action choice. runs.csv has each seed.
method: [vdn, vdn_boltzmann, qmix, qmix_boltzmann, qplex, qplex_boltzmann, random, ippo]
preset: paper
seeds: [42, 123, 456, 789, 1024]
published:
  - {source: Table 4, method: vdn, throughput: 0.342, su_collision: 0.564, pu_collision: 0.373}
  - {source: Table 4, method: vdn_boltzmann, throughput: 0.317, su_collision: 0.571, pu_collision: 0.375}
  - {source: Table 4, method: qmix, throughput: 0.359, su_collision: 0.569, pu_collision: 0.367}
  - {source: Table 4, method: qmix_boltzmann, throughput: 0.484, su_collision: 0.541, pu_collision: 0.376}
  - {source: Table 4, method: qplex, throughput: 0.434, su_collision: 0.553, pu_collision: 0.374}
  - {source: Table 4, method: qplex_boltzmann, throughput: 0.288, su_collision: 0.573, pu_collision: 0.378}
  - {source: Table 4, method: random, throughput: 1.103, su_collision: 0.436, pu_collision: 0.377}
  - {source: Table 4, method: ippo, throughput: 1.101, su_collision: 0.439, pu_collision: 0.375}

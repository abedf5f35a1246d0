# Table 2: the weight of IPPO's entropy bonus. The paper gives only the range of the three means, 1.086 to 1.090.
method: ippo
method.entropy: [0, 0.01, 0.03]
preset: paper
seeds: [42, 123, 456, 789, 1024]
published:
  - {source: Table 2 (mid-range), method.entropy: 0, throughput: 1.088}
  - {source: Table 2 (mid-range), method.entropy: 0.01, throughput: 1.088}
  - {source: Table 2 (mid-range), method.entropy: 0.03, throughput: 1.088}

# Table 5: COMA with a one-sample baseline, with the exact one, and with a critic on the joint action.
method: [coma_lite, coma_full, coma_full_joint]
preset: paper
seeds: [42, 123, 456, 789, 1024]
published:
  - {source: Table 5, method: coma_lite, throughput: 0.493}
  - {source: Table 5, method: coma_full, throughput: 0.151}
  - {source: Table 5, method: coma_full_joint, throughput: 0.066}

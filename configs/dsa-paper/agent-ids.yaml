# Table 14: with and without an agent ID, which is as strong as a one-hot input.
method: [vdn, qmix, qplex]
method.agent_id: [false, true]
preset: paper
seeds: [42, 123, 456, 789, 1024]
published:
  - {source: Table 14, method: vdn, method.agent_id: false, throughput: 0.332}
  - {source: Table 14, method: vdn, method.agent_id: true, throughput: 0.317}
  - {source: Table 14, method: qmix, method.agent_id: false, throughput: 0.277}
  - {source: Table 14, method: qmix, method.agent_id: true, throughput: 0.296}
  - {source: Table 14, method: qplex, method.agent_id: false, throughput: 0.336}
  - {source: Table 14, method: qplex, method.agent_id: true, throughput: 0.340}

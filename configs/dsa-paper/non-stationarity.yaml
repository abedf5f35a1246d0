# Table 11: the primary users change after 100 episodes. Phase 1 is a run that ends there.
# The paper gives neither phase's statistics. Here the first has the usual ones, and the second swaps p_on and p_off.
env:
  - {name: dsa, label: phase 1, steps: 12_000}
  - {name: dsa, label: phase 2, shift_step: 12_000, shift_p_on: 0.5, shift_p_off: 0.3}
method: [idrqn, ippo, mappo, vdn, qplex]
preset: paper
seeds: [42, 123, 456, 789, 1024]
published:
  - {source: Table 11, method: idrqn, env: phase 1, throughput: 0.243}
  - {source: Table 11, method: idrqn, env: phase 2, throughput: 0.112}
  - {source: Table 11, method: ippo, env: phase 1, throughput: 0.587}
  - {source: Table 11, method: ippo, env: phase 2, throughput: 0.596}
  - {source: Table 11, method: mappo, env: phase 1, throughput: 0.591}
  - {source: Table 11, method: mappo, env: phase 2, throughput: 0.590}
  - {source: Table 11, method: vdn, env: phase 1, throughput: 0.148}
  - {source: Table 11, method: vdn, env: phase 2, throughput: 0.168}
  - {source: Table 11, method: qplex, env: phase 1, throughput: 0.148}
  - {source: Table 11, method: qplex, env: phase 2, throughput: 0.159}

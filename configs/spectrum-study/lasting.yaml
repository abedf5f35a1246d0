# Queues and switching costs, where an action outlasts its slot: the default presets, and the same with γ = 0.
env:
  - {name: dsa, label: queues, arrival_rate: 0.35}
  - {name: dsa, label: costly switch, n_agents: 2, n_channels: 6, p_on: 0.05, p_off: 0.05, switch_cost: 1}
method:
  - random
  - tdma
  - {name: vdn, gamma: [0, 0.8]}
  - {name: mappo, gamma: [0, 0.8]}
  - qdn
  - ippo
seeds: [8, 9, 10, 11, 12, 13, 14, 15]

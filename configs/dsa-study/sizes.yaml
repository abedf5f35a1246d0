# The tuned presets, unchanged, across sizes and primary users' statistics, on seeds that tuning never saw.
env:
  - {name: dsa, label: 5 on 4, n_agents: 5, n_channels: 4}
  - {name: dsa, label: 10 on 8}
  - {name: dsa, label: 20 on 12, n_agents: 20, n_channels: 12}
  - {name: dsa, label: 50 on 20, n_agents: 50, n_channels: 20}
  - {name: dsa, label: idle action, idle_action: true}
  - {name: dsa, label: rarely busy, p_on: 0.05}
  - {name: dsa, label: mostly busy, p_on: 0.6, p_off: 0.2}
  - {name: dsa, label: slow PUs, p_on: 0.03, p_off: 0.05}
method: [greedy, mappo, vdn]
steps: 120_000
n_seeds: 8

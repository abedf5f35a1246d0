# Without IDs, agents that share weights differ only in their own history, and only chance can start them apart.
method:
  - greedy
  - mappo
  - vdn
  - vdn_boltzmann
  - {name: mappo, label: mappo with a horizon, gamma: 0.9, reward: own}
  - {name: vdn_boltzmann, label: vdn_boltzmann with a horizon, gamma: 0.9}
method.agent_id: false
steps: 120_000
n_seeds: 8

# The sweep behind the Q-learners' tuned preset: step size and exploration, where they are hardest to choose.
env:
  - {name: dsa, label: 10 on 8, steps: 24_000}
  - {name: dsa, label: 20 on 12, n_agents: 20, n_channels: 12, steps: 120_000}
  - {name: dsa, label: 50 on 20, n_agents: 50, n_channels: 20, steps: 120_000}
  - {name: dsa, label: mostly busy, p_on: 0.6, p_off: 0.2, steps: 24_000}
method: vdn
method.lr: [1e-3, 3e-3]
method.epsilon_end: [0.02, 0.04]
seeds: [2000, 2001, 2002, 2003]

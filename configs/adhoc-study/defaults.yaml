# Trained from nothing, with no setting but the task.
env:
  - dsa
  - {name: dsa, label: pattern, occupancy: fixed_pattern, n_agents: 1, n_channels: 16}
method: [greedy, hold_and_probe, adhoc]
eval_episodes: 128
n_seeds: 8

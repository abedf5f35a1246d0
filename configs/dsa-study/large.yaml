# 200 users on 80 channels, four times the paper's largest network, with the tuned presets unchanged.
env: {name: dsa, n_agents: 200, n_channels: 80}
method: [greedy, musical_chairs, mappo, vdn]
steps: 48_000
n_seeds: 3

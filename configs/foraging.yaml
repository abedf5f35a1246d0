# Cooperative foraging, which needs the gymnasium extra and the package lbforaging.
env: {name: gymnasium, task: "lbforaging:Foraging-8x8-2p-2f-coop-v3"}
method: [mappo, qmix]
steps: 2_000_000
eval_episodes: 128
n_seeds: 3

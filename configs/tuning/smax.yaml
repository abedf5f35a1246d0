# The one sweep that every method got on SMAX: two learning rates, on seeds that no result uses.
env: {name: smax, label: SMAX 2s3z, map: 2s3z}
method: [qdn, qmix, mappo, vdn, qtran, qplex, refil]
method.lr: [1e-3, 3e-3]
steps: 400_000
eval_episodes: 128
seeds: [2000, 2001]

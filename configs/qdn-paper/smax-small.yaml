# The five methods and MAPPO on one SMAX map, for two cores. Choose another with env.map=.
env: {name: smax, label: SMAX, map: 2s3z}
method: [qdn, qmix, mappo, vdn, qtran, refil]
steps: 1_000_000
eval_episodes: 256
n_seeds: 3

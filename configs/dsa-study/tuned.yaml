# The paper's task and budget with the tuned presets.
method: [greedy, musical_chairs, tdma, ippo, mappo, vdn, qmix, qplex, qdn]
n_seeds: 32

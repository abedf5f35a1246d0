# The paper's task and budget with the tuned presets.
method: [greedy, musical_chairs, tdma, hold_and_probe, ippo, mappo, vdn, qmix, qplex, qdn]
n_seeds: 32

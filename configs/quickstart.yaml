# Four learners against Random, Greedy and a simple rule on the default task; what a bare `jaxdsa run` runs.
env: dsa
method: [random, greedy, hold_and_probe, mappo, vdn, qdn, adhoc]
n_seeds: 16

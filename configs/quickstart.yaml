# Three learners against Random and Greedy on the default task; what a bare `jaxdsa run` runs.
env: dsa
method: [random, greedy, mappo, vdn, qdn]
n_seeds: 16

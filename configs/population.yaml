# From learning rates that are far too low: population-based training against random search at the same cost.
env: dsa
method: mappo
pbt:
  size: 8
  rounds: [1, 10]  # with one round nothing is copied, which is random search
  factor: 10
  lr: [[1e-5, 1e-4]]
steps: 48_000
n_seeds: 8

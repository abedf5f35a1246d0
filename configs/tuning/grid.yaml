# The one sweep that every method got on the grid tasks: two learning rates, on seeds that no result uses.
env: [{name: pass, size: 6}, {name: island, size: 5}]
method: [qdn, qmix, vdn, qtran, qplex, mappo, refil]
method.lr: [7e-4, 2e-3]
seeds: [2000, 2001, 2002]

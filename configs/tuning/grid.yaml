# The one sweep that every method got on the grid tasks: two learning rates, on seeds that no result uses.
env: {name: secret_room, size: 6}
method: [qdn, qmix, vdn, qtran, qplex, mappo, refil]
method.lr: [1e-3, 3e-3]
seeds: [2000, 2001, 2002]

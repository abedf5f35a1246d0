# The five methods on grids so small that random play meets a reward, for two cores.
env: [{name: pass, size: 6}, {name: secret_room, size: 6}, {name: push_box, size: 5}, {name: island, size: 5}]
method: [qdn, vdn, qmix, qtran, refil]
steps: 400_000
n_seeds: 5

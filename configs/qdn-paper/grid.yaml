# The five methods on the four grid tasks, at full size and the paper's budget. Days on two cores.
env: [pass, secret_room, push_box, island]
method: [qdn, vdn, qmix, qtran, refil]
preset: [paper, tuned]
steps: 3_000_000
n_seeds: 5

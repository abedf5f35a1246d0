# The four grid tasks at full size with their own sparse rewards, for two cores.
env: [pass, secret_room, push_box, island]
method: [qdn, vdn, qmix]
steps: 1_000_000
n_seeds: 3

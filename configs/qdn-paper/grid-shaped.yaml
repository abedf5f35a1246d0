# QDN on the three goal tasks at full size with shaping, for two cores.
env: [pass, secret_room, push_box]
env.shaping: true
method: qdn
steps: 1_000_000
n_seeds: 5

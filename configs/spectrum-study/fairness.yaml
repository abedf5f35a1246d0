# Taking turns: a slot counter that all users share, with the fair reward and with plain rates (alpha 0).
env: {name: dsa, slot_counter: 10, reward: fair, alpha: [0, 3]}
method: [tdma, vdn, mappo]
n_seeds: 8

# Taking turns: a slot counter that all users share, with the fair reward and with plain rates (alpha 0).
env: {name: dsa, slot_counter: 10, reward: fair, alpha: [0, 4]}
method: [tdma, vdn, mappo]
seeds: [8, 9, 10, 11, 12, 13, 14, 15]

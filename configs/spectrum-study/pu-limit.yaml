# A limit on PU collisions, held by a Lagrange multiplier. A limit of 1 never binds.
env: {name: dsa, idle_action: true}
method: [mappo, ippo]
method.cost_limit: [0.05, 0.15, 1]
eval_episodes: 128
n_seeds: 16

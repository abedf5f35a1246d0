# Every learner with its tuned preset on the default task, at five times the paper's budget.
env: dsa
method: [greedy, idqn, idrqn, vdn, qmix, qplex, vdn_boltzmann, qmix_boltzmann, qplex_boltzmann, qtran, refil, qdn,
         ippo, mappo, coma_lite, coma_full, coma_full_joint]
steps: 120_000
n_seeds: 16

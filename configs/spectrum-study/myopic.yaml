# One user on two slow channels. The best rule stays after an ACK and moves otherwise, for an ack_rate of 0.65.
env: {name: dsa, n_agents: 1, n_channels: 2, p_on: 0.2, p_off: 0.2}
method: [random, greedy, idqn, ippo]
eval_episodes: 1_024
n_seeds: 8

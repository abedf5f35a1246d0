# Taking turns without a clock: on the paper's task, and on one channel without PUs.
env:
  - {name: dsa, label: 10×8}
  - {name: dsa, label: one channel, n_channels: 1, p_on: 0, idle_action: true, n_agents: [3, 4, 5, 6, 7, 8, 9, 10, 11]}
env.reward: fair
env.episode_length: 2_400
method: [hold_and_probe, adhoc]
eval_episodes: 16
n_seeds: 8

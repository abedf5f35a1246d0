# The rule on the paper's PUs at each size, over a long episode and over its first slots, and on two other bands.
env:
  - {name: dsa, label: 5×4, n_agents: 5, n_channels: 4, episode_length: [120, 2_400]}
  - {name: dsa, label: 8×8, n_agents: 8, n_channels: 8, episode_length: [120, 2_400]}
  - {name: dsa, label: 10×8, episode_length: [120, 2_400]}
  - {name: dsa, label: 20×12, n_agents: 20, n_channels: 12, episode_length: [120, 2_400]}
  - {name: dsa, label: 50×20, n_agents: 50, n_channels: 20, episode_length: [120, 2_400]}
  - {name: dsa, label: 200×80, n_agents: 200, n_channels: 80, episode_length: [120, 2_400], eval_episodes: 4}
  - {name: dsa, label: slow, n_agents: 4, n_channels: 12, episode_length: 2_400, p_on: 0.012, p_off: 0.02}
  - name: dsa
    label: uneven
    n_agents: 4
    n_channels: 12
    episode_length: 2_400
    p_on:  # 0.02 to 0.98 in equal steps, in three random orders
      - [0.805, 0.195, 0.631, 0.369, 0.456, 0.98, 0.02, 0.282, 0.544, 0.893, 0.718, 0.107]
      - [0.893, 0.805, 0.456, 0.369, 0.195, 0.631, 0.544, 0.107, 0.282, 0.98, 0.718, 0.02]
      - [0.369, 0.456, 0.631, 0.544, 0.195, 0.282, 0.893, 0.805, 0.98, 0.718, 0.107, 0.02]
method: hold_and_probe
steps: 120  # it learns nothing
n_seeds: 8

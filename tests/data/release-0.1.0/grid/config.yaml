env:
- name: pass
  label: pass
  size: 5
  horizon: 10
  shaping: true
method:
- name: qmix
  label: qmix
  n_envs: 2
  rollout_length: 1
  lr: 0.001
  lr_decay: 0.0
  optimizer: adam
  max_grad_norm: 10.0
  gamma: 0.95
  reward: team
  reward_scale: 0.1
  network: mlp
  hidden: 8
  layers: 1
  head_layers: 0
  shared: true
  agent_id: true
  id_scale: 0.3
  last_action: false
  mixer: qmix
  mixer_hidden: 32
  mixing_units: 8
  exploration: epsilon_greedy
  anneal: 0.75
  anneal_curve: linear
  epsilon_start: 1.0
  epsilon_end: 0.05
  agent_noise: 0.0
  buffer: 400000
  batch_size: 8
  window: 8
  burn_in: 0
  warmup: 40
  replay_ratio: 1
  double_q: true
  n_step: 1
  td_lambda: 0.7
  target_period: 160
  target_rate: 1.0
preset: tuned
steps: 200
eval_episodes: 4
seeds: [3, 5]

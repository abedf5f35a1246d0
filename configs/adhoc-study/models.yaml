# Each further model of the paper's task, against the protocols that need no ID and no clock.
env:
  - {name: dsa, label: sensing errors, pu_sensing: true, false_alarm: 0.1, miss: 0.1}
  - {name: dsa, label: queues, arrival_rate: 0.35}
  - {name: dsa, label: absences, p_join: 0.02, p_leave: 0.005}
  - {name: dsa, label: switching cost, switch_cost: 0.5}
  - {name: dsa, label: capture, capture_db: 3}
  - {name: dsa, label: shadowing, shadowing_db: 6}
env.episode_length: 2_400
method:  # without an idle action, s_aloha and p_csma are Random
  - greedy
  - selfish_ucb
  - mctopm
  - {name: hold_and_probe, patience: [6, 14, 30, 10_000], probe_floor: [0, 0.02]}
  - adhoc
eval_episodes: 8
n_seeds: 8

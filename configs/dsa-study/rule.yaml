# The rule that needs no ID, on the tasks of `sizes` and `large`. It starts each episode of 120 slots cold.
env:
  - {name: dsa, label: 5 on 4, n_agents: 5, n_channels: 4}
  - {name: dsa, label: 10 on 8}
  - {name: dsa, label: 20 on 12, n_agents: 20, n_channels: 12}
  - {name: dsa, label: 50 on 20, n_agents: 50, n_channels: 20}
  - {name: dsa, label: idle action, idle_action: true}
  - {name: dsa, label: rarely busy, p_on: 0.05}
  - {name: dsa, label: mostly busy, p_on: 0.6, p_off: 0.2}
  - {name: dsa, label: slow PUs, p_on: 0.03, p_off: 0.05}
  - {name: dsa, label: 200 on 80, n_agents: 200, n_channels: 80}
method: hold_and_probe
steps: 120  # it learns nothing
n_seeds: 8

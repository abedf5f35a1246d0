# QDN without each of its parts, beside VDN and QPLEX, on the small grids, for two cores.
env:
  - {name: pass, size: 6}
  - {name: secret_room, size: 6}
  - {name: push_box, size: 5, steps: 100_000}  # at 400,000 nothing would tell them apart
  - {name: island, size: 5}
method:
  - name: qdn
    variant: [whole, no noise, no Stochastic_Net, no Competitive_Net, Eq. 6, + noisy agents]
    cases:
      - {when: {variant: no noise}, mixer_noise: 0}
      - {when: {variant: no Stochastic_Net}, stochastic_net: false}
      - {when: {variant: no Competitive_Net}, competitive_net: false}
      - {when: {variant: Eq. 6}, literal_eq6: true}
      - {when: {variant: + noisy agents}, agent_noise: 0.5}  # not in the paper
  - vdn  # QDN without both networks
  - qplex
steps: 400_000
n_seeds: 16

# QDN without each of its parts, beside VDN and QPLEX, at the paper's sizes and budgets. Weeks on two cores.
env:
  - {name: pass, shaping: [false, true]}
  - {name: secret_room, shaping: [false, true]}
  - {name: push_box, shaping: [false, true]}
  - island
  - {name: smax, label: SMAX, map: [2s3z, 3s5z, 5m_vs_6m], steps: 5_000_000, eval_episodes: 256}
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
steps: 3_000_000
n_seeds: 16

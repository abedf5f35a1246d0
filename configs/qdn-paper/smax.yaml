# The five methods on the twelve maps in SMAX, at the paper's budget. Months on two cores; see smax-small.
env:
  - name: smax
    label: SMAX
    map: [2s3z, 3s5z, 5s10z, 3s_vs_5z, 8m, 25m, 5m_vs_6m, 10m_vs_11m, 2s_vs_1sc, 1c3s5z, MMM, so_many_baneling]
method: [qdn, vdn, qmix, qtran, refil]
preset: [paper, tuned]
steps: 5_000_000
eval_episodes: 256
n_seeds: 5

# Table 13: gradient steps after each episode.
method: [vdn, qmix]
method.replay_ratio: [1, 2, 4]
preset: paper
seeds: [42, 123, 456, 789, 1024]
published:
  - {source: Table 13, method: vdn, method.replay_ratio: 1, throughput: 0.222}
  - {source: Table 13, method: vdn, method.replay_ratio: 2, throughput: 0.299}
  - {source: Table 13, method: vdn, method.replay_ratio: 4, throughput: 0.606}
  - {source: Table 13, method: qmix, method.replay_ratio: 1, throughput: 0.220}
  - {source: Table 13, method: qmix, method.replay_ratio: 2, throughput: 0.288}
  - {source: Table 13, method: qmix, method.replay_ratio: 4, throughput: 0.328}

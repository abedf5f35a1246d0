# Remark 1: a uniform choice among all channels, and among the free ones.
# The paper's 0.788 takes five free channels in every slot. Averaged over their number, the value is 0.805.
method: [random, {name: random, label: random free, avoid_pus: true}]
preset: paper
n_seeds: 256
published:
  - {source: Remark 1, method: random, throughput: 1.106, pu_collision: 0.375}
  - {source: Remark 1, method: random free, throughput: 0.788, pu_collision: 0}

# Table 1 and Fig. 3: fourteen methods with 10 users on 8 channels, on the paper's five seeds and 27 more.
method: [random, greedy, s_aloha, p_csma, musical_chairs, sic_mmab, idqn, idrqn, ippo, vdn, qmix, qplex, coma_lite,
         mappo]
preset: paper
seeds: [42, 123, 456, 789, 1024,
        0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26]
published:
  - {source: Table 1, method: random, throughput: 1.103, collision: 0.813, su_collision: 0.436,
     pu_collision: 0.377, utilization: 0.374, jain: 0.177}
  - {source: Table 1, method: greedy, throughput: 1.938, collision: 0.671, su_collision: 0.294,
     pu_collision: 0.377, utilization: 0.659, jain: 0.308}
  - {source: Table 1, method: s_aloha, throughput: 1.114, collision: 0.810, su_collision: 0.431,
     pu_collision: 0.379, utilization: 0.380, jain: 0.180}
  - {source: Table 1, method: p_csma, throughput: 1.119, collision: 0.810, su_collision: 0.436,
     pu_collision: 0.374, utilization: 0.380, jain: 0.180}
  - {source: Table 1, method: musical_chairs, throughput: 1.772, collision: 0.809, su_collision: 0.433,
     pu_collision: 0.376, utilization: 0.384, jain: 0.181}
  - {source: Table 1, method: sic_mmab, throughput: 1.216, collision: 0.810, su_collision: 0.434,
     pu_collision: 0.376, utilization: 0.380, jain: 0.180}
  - {source: Table 1, method: idqn, throughput: 0.604, collision: 0.899, su_collision: 0.521,
     pu_collision: 0.378, utilization: 0.204, jain: 0.098}
  - {source: Table 1, method: idrqn, throughput: 0.269, collision: 0.947, su_collision: 0.572,
     pu_collision: 0.374, utilization: 0.107, jain: 0.052}
  - {source: Table 1, method: ippo, throughput: 1.101, collision: 0.814, su_collision: 0.439,
     pu_collision: 0.375, utilization: 0.372, jain: 0.177}
  - {source: Table 1, method: vdn, throughput: 0.342, collision: 0.937, su_collision: 0.564,
     pu_collision: 0.373, utilization: 0.125, jain: 0.061}
  - {source: Table 1, method: qmix, throughput: 0.359, collision: 0.936, su_collision: 0.569,
     pu_collision: 0.367, utilization: 0.129, jain: 0.063}
  - {source: Table 1, method: qplex, throughput: 0.434, collision: 0.926, su_collision: 0.553,
     pu_collision: 0.374, utilization: 0.147, jain: 0.072}
  - {source: Table 1, method: coma_lite, throughput: 0.493, collision: 0.862, su_collision: 0.487,
     pu_collision: 0.375, utilization: 0.290, jain: 0.136}
  - {source: Table 1, method: mappo, throughput: 1.104, collision: 0.813, su_collision: 0.436,
     pu_collision: 0.377, utilization: 0.376, jain: 0.178}

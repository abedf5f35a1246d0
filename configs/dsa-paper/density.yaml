# Table 10 and Fig. 2: from 5 to 50 users.
# The paper says 8 channels throughout, but its Random row fits the channels below and is far from that of 8.
env:
  name: dsa
  n_agents: [5, 10, 20, 50]
  cases:
    - {when: {env.n_agents: 5}, n_channels: 4}
    - {when: {env.n_agents: 20}, n_channels: 12}
    - {when: {env.n_agents: 50}, n_channels: 20}
method: [random, greedy, s_aloha, p_csma, musical_chairs, idqn, idrqn, ippo, vdn, qmix, qplex, mappo]
preset: paper
seeds: [42, 123, 456, 789, 1024]
published:
  - {source: Table 10, method: random, env.n_agents: 5, throughput: 1.149}
  - {source: Table 10, method: random, env.n_agents: 10, throughput: 1.103}
  - {source: Table 10, method: random, env.n_agents: 20, throughput: 0.706}
  - {source: Table 10, method: random, env.n_agents: 50, throughput: 0.299}
  - {source: Table 10, method: greedy, env.n_agents: 5, throughput: 1.978}
  - {source: Table 10, method: greedy, env.n_agents: 10, throughput: 1.938}
  - {source: Table 10, method: greedy, env.n_agents: 20, throughput: 0.892}
  - {source: Table 10, method: greedy, env.n_agents: 50, throughput: 0.183}
  - {source: Table 10, method: s_aloha, env.n_agents: 5, throughput: 1.203}
  - {source: Table 10, method: s_aloha, env.n_agents: 10, throughput: 1.114}
  - {source: Table 10, method: s_aloha, env.n_agents: 20, throughput: 0.709}
  - {source: Table 10, method: s_aloha, env.n_agents: 50, throughput: 0.301}
  - {source: Table 10, method: p_csma, env.n_agents: 5, throughput: 1.188}
  - {source: Table 10, method: p_csma, env.n_agents: 10, throughput: 1.119}
  - {source: Table 10, method: p_csma, env.n_agents: 20, throughput: 0.709}
  - {source: Table 10, method: p_csma, env.n_agents: 50, throughput: 0.301}
  - {source: Table 10, method: musical_chairs, env.n_agents: 10, throughput: 1.772}
  - {source: Table 10, method: musical_chairs, env.n_agents: 50, throughput: 0.360}
  - {source: Table 10, method: idqn, env.n_agents: 5, throughput: 0.777}
  - {source: Table 10, method: idqn, env.n_agents: 10, throughput: 0.604}
  - {source: Table 10, method: idqn, env.n_agents: 20, throughput: 0.268}
  - {source: Table 10, method: idqn, env.n_agents: 50, throughput: 0.167}
  - {source: Table 10, method: idrqn, env.n_agents: 5, throughput: 0.336}
  - {source: Table 10, method: idrqn, env.n_agents: 10, throughput: 0.269}
  - {source: Table 10, method: idrqn, env.n_agents: 20, throughput: 0.165}
  - {source: Table 10, method: ippo, env.n_agents: 5, throughput: 1.143}
  - {source: Table 10, method: ippo, env.n_agents: 10, throughput: 1.101}
  - {source: Table 10, method: ippo, env.n_agents: 20, throughput: 0.706}
  - {source: Table 10, method: ippo, env.n_agents: 50, throughput: 0.301}
  - {source: Table 10, method: vdn, env.n_agents: 5, throughput: 0.461}
  - {source: Table 10, method: vdn, env.n_agents: 10, throughput: 0.342}
  - {source: Table 10, method: vdn, env.n_agents: 20, throughput: 0.186}
  - {source: Table 10, method: vdn, env.n_agents: 50, throughput: 0.157}
  - {source: Table 10, method: qmix, env.n_agents: 5, throughput: 0.543}
  - {source: Table 10, method: qmix, env.n_agents: 10, throughput: 0.359}
  - {source: Table 10, method: qmix, env.n_agents: 20, throughput: 0.196}
  - {source: Table 10, method: qmix, env.n_agents: 50, throughput: 0.164}
  - {source: Table 10, method: qplex, env.n_agents: 5, throughput: 0.496}
  - {source: Table 10, method: qplex, env.n_agents: 10, throughput: 0.434}
  - {source: Table 10, method: qplex, env.n_agents: 20, throughput: 0.194}
  - {source: Table 10, method: qplex, env.n_agents: 50, throughput: 0.168}
  - {source: Table 10, method: mappo, env.n_agents: 5, throughput: 1.160}
  - {source: Table 10, method: mappo, env.n_agents: 10, throughput: 1.104}
  - {source: Table 10, method: mappo, env.n_agents: 20, throughput: 0.707}
  - {source: Table 10, method: mappo, env.n_agents: 50, throughput: 0.301}

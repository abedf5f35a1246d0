# Appendix D: two agents earn 1 if they choose different channels of two. The paper argues that VDN and QMIX earn 0.
env: {name: matrix, game: anti_coordination}
method: [vdn, qmix, qplex]
method.agent_id: [false, true]
n_seeds: 32
published:
  - {source: Appendix D, method: vdn, method.agent_id: false, return: 0}
  - {source: Appendix D, method: vdn, method.agent_id: true, return: 0}
  - {source: Appendix D, method: qmix, method.agent_id: false, return: 0}
  - {source: Appendix D, method: qmix, method.agent_id: true, return: 0}

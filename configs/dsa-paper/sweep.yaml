# Table 3: optimiser, GRU width and replay size for VDN and QMIX. The first row of each is Adam, 48 and 20,000.
method:
  - vdn
  - {name: vdn, label: vdn rmsprop, optimizer: rmsprop}
  - {name: vdn, label: vdn gru 64, hidden: 64}
  - {name: vdn, label: vdn gru 128, hidden: 128}
  - {name: vdn, label: vdn buffer 10k, buffer: 10_000}
  - qmix
  - {name: qmix, label: qmix rmsprop, optimizer: rmsprop}
  - {name: qmix, label: qmix gru 64, hidden: 64}
preset: paper
seeds: [42, 123, 456, 789, 1024]
published:
  - {source: Table 3, method: vdn, throughput: 0.239}
  - {source: Table 3, method: vdn rmsprop, throughput: 0.293}
  - {source: Table 3, method: vdn gru 64, throughput: 0.259}
  - {source: Table 3, method: vdn gru 128, throughput: 0.278}
  - {source: Table 3, method: vdn buffer 10k, throughput: 0.239}
  - {source: Table 3, method: qmix, throughput: 0.234}
  - {source: Table 3, method: qmix rmsprop, throughput: 0.237}
  - {source: Table 3, method: qmix gru 64, throughput: 0.243}

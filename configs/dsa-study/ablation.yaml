# Why the paper's learners fail: from its settings to the tuned ones a factor at a time, and back.
# Each "+" keeps all the changes above it, and "tuned" adds its learning rate and smaller networks.
# Each variant below "tuned" undoes one of them alone.
method:
  - name: vdn
    cases: &mixers
      # These values are vdn's and qmix's `paper` preset. Written out, they reach qdn too, which the paper lacks.
      - &paper {when: {variant: paper}, preset: paper, hidden: 48, gamma: 0.99, lr: 1e-3, optimizer: adam,
                last_action: false, buffer: 20_000, target_period: 80, anneal: 997, anneal_curve: geometric}
      - &ids {<<: *paper, when: {variant: + one-hot IDs}, agent_id: true}
      - &strong {<<: *ids, when: {variant: + strong IDs}, id_scale: 3}
      - &myopic {<<: *strong, when: {variant: + γ = 0}, gamma: 0}
      - &often {<<: *myopic, when: {variant: + 6 × the updates}, rollout_length: 20, warmup: 100, window: 8, batch_size: 8}
      - &slow {<<: *often, when: {variant: + tuned exploration}, anneal: 0.25, anneal_curve: linear, epsilon_end: 0.04}
      - &plain {<<: *slow, when: {variant: + no recurrence}, network: mlp, hidden: 32, window: 1, batch_size: 64}
      - {<<: *plain, when: {variant: + small replay}, buffer: 2_000}
      - {when: {variant: no IDs}, agent_id: false}
      - {when: {variant: one-hot IDs}, id_scale: 0.13}
      - {when: {variant: γ = 0.99}, gamma: 0.99}
      - {when: {variant: own reward}, reward: own, mixer: none}  # without a team reward there is nothing to mix
      - {when: {variant: paper's updates}, rollout_length: 120}
      - {when: {variant: paper's exploration}, anneal: 997, anneal_curve: geometric, epsilon_end: 0.05}
      - {when: {variant: recurrence}, network: gru, hidden: 48, window: 8, batch_size: 8}
      - {when: {variant: paper's replay}, buffer: 20_000}
      - {when: {variant: paper's learning rate}, lr: 1e-3, lr_decay: 0}
  - {name: qmix, cases: *mixers}
  - {name: qdn, cases: *mixers}
  - name: mappo
    variant: [paper, + one-hot IDs, + strong IDs, + γ = 0, + 6 × the updates, + tuned exploration, + no recurrence,
              tuned, no IDs, one-hot IDs, γ = 0.99, own reward, paper's updates, paper's exploration, recurrence,
              paper's learning rate]
    cases:
      - &ppo {when: {variant: paper}, preset: paper}
      - &ppo_ids {<<: *ppo, when: {variant: + one-hot IDs}, agent_id: true}
      - &ppo_strong {<<: *ppo_ids, when: {variant: + strong IDs}, id_scale: 3}
      - &ppo_myopic {<<: *ppo_strong, when: {variant: + γ = 0}, gamma: 0}
      - &ppo_often {<<: *ppo_myopic, when: {variant: + 6 × the updates}, rollout_length: 20}
      - &ppo_slow {<<: *ppo_often, when: {variant: + tuned exploration}, entropy: 0.003, entropy_decay: 1}
      - {<<: *ppo_slow, when: {variant: + no recurrence}, network: mlp, hidden: 32}
      - {when: {variant: no IDs}, agent_id: false}
      - {when: {variant: one-hot IDs}, id_scale: 0.13}
      - {when: {variant: γ = 0.99}, gamma: 0.99}
      - {when: {variant: own reward}, reward: own}
      - {when: {variant: paper's updates}, rollout_length: 120}
      - {when: {variant: paper's exploration}, entropy: 0.03, entropy_decay: 0}
      - {when: {variant: recurrence}, network: gru, hidden: 48}
      - {when: {variant: paper's learning rate}, lr: 3e-4, critic_lr_ratio: 3.33, lr_decay: 0}
variant: [paper, + one-hot IDs, + strong IDs, + γ = 0, + 6 × the updates, + tuned exploration, + no recurrence,
          + small replay, tuned, no IDs, one-hot IDs, γ = 0.99, own reward, paper's updates, paper's exploration,
          recurrence, paper's replay, paper's learning rate]
seeds: [42, 123, 456, 789, 1024, 0, 1, 2]

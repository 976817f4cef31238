# Trains the policy `assistant` further, on synthetic days. docs/results.md has what that changes.
task: operation
suite: feeder-days
prompt: briefing
optimizer: muon
exploration: 0.3

warm_start:
  adapter: assistant

calls_per_tick: 3
credit: playout
horizon: 4
playout: {policy: thrifty, cost_weight: 3.5}
rehearse: [feeders-orders, feeders-controls]

grpo:
  max_steps: 160
  num_generations: 16
  per_device_train_batch_size: 128
  max_completion_length: 16
  learning_rate: 5e-4
  scale_rewards: none
  entropy_coef: 0
  logging_steps: 10
  save_steps: 40

# The second stage of the policy `assistant`, in which it learns to follow orders. docs/orders.md explains it.
suite: [feeders-orders, feeders-controls]
prompt: briefing
optimizer: muon
exploration: 0.3

warm_start:
  adapter: runs/assistant/adapter # from configs/assistant.yaml
drills:
  steps: 600
  texts: 10

gate: none
horizon: 8
credit: playout
playout: {policy: thrifty, cost_weight: 3.5}
step_cost: 0.1
refusal_slope: 0

grpo:
  max_steps: 100
  num_generations: 16
  per_device_train_batch_size: 128
  max_completion_length: 16
  learning_rate: 4e-4
  scale_rewards: none
  entropy_coef: 0
  logging_steps: 10
  save_steps: 50

eval:
  suite: feeders-orders
  baselines: [rule, opf]

# The recipe of the policy `assistant`. docs/assistant.md explains it, and says how to put the result into the package.
suite: [feeders, feeders-controls]
prompt: briefing
optimizer: muon
exploration: 0.3

warm_start:
  teacher: rule
  steps: 300
  states: 4
  learning_rate: 3e-3

gate: none # some recoveries need an unsafe step, so the model must see where one leads
horizon: 8
credit: playout
playout: {policy: thrifty, cost_weight: 3.5}
step_cost: 0.1
refusal_slope: 0

grpo:
  max_steps: 800
  num_generations: 16
  per_device_train_batch_size: 128
  max_completion_length: 6
  learning_rate: 1e-3
  scale_rewards: none
  entropy_coef: 0 # `exploration` takes its place
  logging_steps: 25
  save_steps: 100

eval:
  baselines: [first, thrifty, rule, opf]

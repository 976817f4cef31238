# Which reward teaches a language model most? The warm start teaches only the syntax, and each call is paid its own reward.
#
#   silr compare configs/rewards.yaml --rewards geometric,count,scalar --seeds 3
suite: feeders
prompt: briefing
optimizer: muon
exploration: 0.3
horizon: 8

warm_start:
  steps: 20
  states: 2
  calls_per_state: 8
  learning_rate: 4e-3

grpo:
  max_steps: 100
  max_completion_length: 6
  learning_rate: 2e-3
  entropy_coef: 0
  logging_steps: 10

eval:
  suite: [ieee33, anm-dual]
  limit: 150
  baselines: [first, rule, opf]

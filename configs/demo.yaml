# `make demo`: a short run of the assistant's recipe. SmolLM2-135M learns on generated networks, and is evaluated on ieee33.
suite: feeders
prompt: briefing
optimizer: muon
exploration: 0.3

warm_start:
  teacher: rule
  steps: 200
  states: 4
  learning_rate: 3e-3

gate: none
horizon: 8
credit: playout
step_cost: 0.1
refusal_slope: 0

grpo:
  max_steps: 40
  max_completion_length: 4
  learning_rate: 2e-4 # so few steps at the assistant's rate undo more than they teach
  scale_rewards: none
  entropy_coef: 0
  logging_steps: 10

eval:
  suite: ieee33
  baselines: [first, rule, opf]

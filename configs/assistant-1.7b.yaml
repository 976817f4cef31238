# The assistant's recipe for a model of 1.7B, with untuned learning rates. docs/clusters.md says what has been run.
# This model's chat template has no tool calls, so it writes them as JSON. Those of Qwen/Qwen3-1.7B would be native.
#
#   accelerate launch --config_file configs/accelerate/ddp.yaml train/train.py configs/assistant-1.7b.yaml --out runs/1.7b
model: HuggingFaceTB/SmolLM2-1.7B-Instruct
suite: [feeders, feeders-controls]
prompt: briefing_tools
optimizer: muon
exploration: 0.3
adapted_layers: 1

warm_start:
  teacher: rule
  steps: 300
  states: 4
  learning_rate: 1e-3

gate: none
horizon: 8
credit: playout
playout: {policy: thrifty, cost_weight: 3.5}
step_cost: 0.1
refusal_slope: 0

grpo:
  max_steps: 800
  max_completion_length: 48
  learning_rate: 3e-4
  scale_rewards: none
  entropy_coef: 0
  logging_steps: 10
  save_steps: 100

eval:
  baselines: [first, thrifty, rule, opf]

# Two layers of a pretrained model learn the 33-bus feeder. docs/results.md has what this reaches.
suite: ieee33
model: EleutherAI/pythia-14m
dtype: float32
prompt: readings
readings:
  layers: 2
  # Of the 69 meters it reads the extremes, the feeder's head, and the ends of its laterals.
  skip: ["voltage.[0-9]", "voltage.1[0-689]", "voltage.2[0-35-9]", "voltage.3[01]", "loading.line_[2-9]", "loading.line_1[0-57-9]", "loading.line_2[0-24-9]", "loading.line_3[02-9]"]
constrained: true
horizon: 8

lora:
  r: 32
  lora_alpha: 32
  target_modules: all-linear

warm_start:
  steps: 30
  states: 16
  calls_per_state: 8

dev:
  every: 250

grpo:
  max_steps: 1500
  per_device_train_batch_size: 512
  learning_rate: 1.0e-3
  adam_beta2: 0.99
  warmup_steps: 20
  entropy_coef: 0.05
  logging_steps: 50
  save_steps: 250

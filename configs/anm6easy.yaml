# Two layers of a pretrained model learn to operate gym-anm's benchmark. docs/results.md has what this reaches.
task: operation
suite: anm6easy
model: EleutherAI/pythia-14m
dtype: float32
prompt: readings
readings:
  layers: 2
  skip: [severity.*, violated.*, flow.*, voltage.*]
constrained: true

lora:
  r: 32
  lora_alpha: 32
  target_modules: all-linear

warm_start:
  steps: 30
  states: 16
  calls_per_state: 8

grpo:
  max_steps: 2400
  per_device_train_batch_size: 512
  learning_rate: 6.0e-4
  adam_beta2: 0.99
  warmup_steps: 20
  entropy_coef: 0.6 # with less, it settles on one device before it has learned the battery
  logging_steps: 50
  save_steps: 600

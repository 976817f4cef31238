# A fast controller for one network: two layers of a pretrained model learn `anm`, and write their calls unconstrained.
suite: anm
model: EleutherAI/pythia-14m
dtype: float32
prompt: readings
readings:
  layers: 2
  skip: [severity.*, violated.*, flow.*]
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
  every: 100

grpo:
  max_steps: 800
  per_device_train_batch_size: 512
  learning_rate: 1.0e-3
  adam_beta2: 0.99
  warmup_steps: 20
  entropy_coef: 0.03
  logging_steps: 50
  save_steps: 500

# Two layers of a pretrained model learn to operate a district. For a dataset, add --set suite=citylearn:FOLDER.
task: operation
suite: citylearn
cost_weight: 4
horizon: 48
discount: 0.95
model: EleutherAI/pythia-14m
dtype: float32
prompt: readings
readings:
  layers: 2
  skip: [severity.*, violated.*, soc_after.*]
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
  max_steps: 1800
  per_device_train_batch_size: 512
  learning_rate: 6.0e-4
  adam_beta2: 0.99
  warmup_steps: 20
  entropy_coef: 0.6
  logging_steps: 50
  save_steps: 600

# The anm-dual study of docs/protocol.md. `python eval/headline/small_policy.py runs/pythia-31m` makes the model.
model: runs/pythia-31m
dtype: float32
suite: anm-dual
adapted_layers: 1.0
warm_start: {steps: 100, learning_rate: 2e-3}
grpo: {max_steps: 300, learning_rate: 1.2e-4, entropy_coef: 0.06, save_steps: 150}
lora:
  target_modules: [query_key_value, dense, dense_h_to_4h, dense_4h_to_h]

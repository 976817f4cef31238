# Generation by vLLM on the training GPUs; needs `pip install '.[vllm]'`. Not run by this project.
# docs/clusters.md has the command for a separate server.
model: Qwen/Qwen3-8B
suite: anm-dual
prompt: tools
thinking: false
adapted_layers: 1

warm_start:
  steps: 0

grpo:
  use_vllm: true
  vllm_mode: colocate
  vllm_gpu_memory_utilization: 0.35
  vllm_max_model_length: 4096
  max_steps: 300
  num_generations: 8
  per_device_train_batch_size: 8
  gradient_accumulation_steps: 4
  learning_rate: 2e-5
  entropy_coef: 0
  activation_checkpointing: true

lora:
  target_modules: all-linear

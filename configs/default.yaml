# The default run, written out: `silr train` with no file does the same. docs/configuration.md explains each key.
seed: 0
model: HuggingFaceTB/SmolLM2-135M-Instruct
dtype: auto
suite: anm

# reward: geometric # unless named, geometric_potential under any credit but step
advantage: reward
stall_guard: true
step_cost: 0.05
recovery_bonus: 1.0
refusal_slope: 1.0
rank_by_cost: auto

gate: structured
horizon: 4
credit: step
prompt: compact
share_prompts: true
# adapted_layers: 0.5 # only beside a list of lora.target_modules

warm_start:
  steps: 10
  learning_rate: 1e-3

grpo: # any field of TRL's GRPOConfig
  max_steps: 160
  num_generations: 16
  per_device_train_batch_size: 64 # so four states a step
  learning_rate: 3e-4
  warmup_steps: 5
  entropy_coef: 0.06

lora: # any field of PEFT's LoraConfig
  r: 16
  lora_alpha: 32
  target_modules: [q_proj, k_proj, v_proj, o_proj, down_proj]

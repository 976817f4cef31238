# The SiLR paper's experiment, for one large GPU. Not run by this project.
#
#   silr compare configs/paper.yaml --rewards geometric,verdict,count --seeds 5 --out runs/paper
#
# From the paper: the model, LoRA, no thinking, the rewards and their terms, no stall guard, the arms and the seeds.
# The rest is our choice and untuned. The paper's training result is on nine scenarios; this uses all 24 of its
# operating points, for training and evaluation alike, so the rates are not held out.
# Under episode credit all three arms pay for dawdling; `silr audit` shows how.
model: Qwen/Qwen3-8B
suite: paper24
prompt: tools
thinking: false
reward: geometric
stall_guard: false
rank_by_cost: false
refusal_slope: 0
credit: episode
horizon: 8
adapted_layers: 1

warm_start:
  steps: 0 # it knows how to call a tool

grpo:
  max_steps: 100
  num_generations: 8
  per_device_train_batch_size: 1 # one episode, which may be 24 proposals
  gradient_accumulation_steps: 32
  learning_rate: 2e-5
  entropy_coef: 0
  activation_checkpointing: true
  save_steps: 10

lora:
  target_modules: all-linear

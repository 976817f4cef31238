# Credit from the return of whole gated episodes, sized for a CPU. docs/results.md has what it reaches.
credit: episode
horizon: 2 # nearly every proposal has a prompt of its own, so longer episodes cost several times as much
max_proposals: 1

grpo:
  max_steps: 110
  num_generations: 8
  per_device_train_batch_size: 8 # episodes, with all of their proposals
  gradient_accumulation_steps: 4 # so four scenarios a step
  save_steps: 10

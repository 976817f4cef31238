# The default model, sampling among the listed calls. docs/results.md has what it reaches.
constrained: true
horizon: 8

dev:
  every: 100
  limit: 64

grpo:
  max_steps: 300

"""Training: configuration, warm start, GRPO over states that the policy reaches, and the run folder."""

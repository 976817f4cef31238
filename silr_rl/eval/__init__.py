"""Recovery rates, their statistics, and the baselines that a trained policy is held against."""

"""Stable-Baselines3's PPO, as it comes, on the Gymnasium environment:  python train/sb3_ppo.py [STEPS] [SUITE]"""

import sys

import gymnasium
from stable_baselines3 import PPO

import silr_rl

steps, suite = int(sys.argv[1]) if sys.argv[1:] else 50_000, sys.argv[2] if sys.argv[2:] else "anm"

env = gymnasium.make("silr_rl/Recovery-v0", suite=suite)
model, grid = PPO("MlpPolicy", env, seed=0, device="cpu"), env.unwrapped


def act(observation):
    action, _ = model.predict(grid.encode(observation), deterministic=True)
    return grid.decode(action, observation)


print("before:", silr_rl.evaluate(act, suite, beside_opf=False).summary["recovery"])
model.learn(steps)
print("after:", silr_rl.evaluate(act, suite, beside_opf=False).summary["recovery"])

# The numeric policy learns to operate a district. For a dataset, add --set suite=citylearn:FOLDER.
task: operation
policy: numeric
suite: citylearn
calls_per_tick: 3
cost_weight: 4
horizon: 48

grpo:
  max_steps: 5000
  entropy_coef: 0.3

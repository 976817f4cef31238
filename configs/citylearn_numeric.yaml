# The numeric policy learns to operate a district. For a dataset, add --set suite=citylearn:FOLDER.
task: operation
policy: numeric
suite: citylearn
cost_weight: 4
horizon: 48
discount: 0.95

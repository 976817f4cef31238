# Data parallel: a whole model on each GPU. Not run on GPUs by this project; see docs/clusters.md.
compute_environment: LOCAL_MACHINE
distributed_type: MULTI_GPU
num_machines: 1
num_processes: 8
mixed_precision: "no" # `dtype` in the run's configuration sets the precision

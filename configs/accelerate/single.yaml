# One process, on the GPU if there is one. `dtype` in the run's configuration sets the precision.
compute_environment: LOCAL_MACHINE
distributed_type: "NO"
num_machines: 1
num_processes: 1
mixed_precision: "no"

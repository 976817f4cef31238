# Two data-parallel processes on one machine, a GPU each. Without GPUs they share the CPU, over gloo:
# `accelerate launch --cpu --num_processes 2` would silently start only one.
compute_environment: LOCAL_MACHINE
distributed_type: MULTI_GPU
num_machines: 1
num_processes: 2
main_process_ip: 127.0.0.1
mixed_precision: "no"

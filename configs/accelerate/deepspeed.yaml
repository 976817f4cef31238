# ZeRO-2; needs `pip install '.[deepspeed]'`. Not run on GPUs by this project; see docs/clusters.md.
compute_environment: LOCAL_MACHINE
distributed_type: DEEPSPEED
num_machines: 1
num_processes: 8
mixed_precision: "no" # `dtype` in the run's configuration sets the precision
deepspeed_config:
  zero_stage: 2
  zero3_init_flag: false # the warm start and the evaluation need whole weights
  offload_optimizer_device: none
  offload_param_device: none
  deepspeed_multinode_launcher: standard

# Weights sharded during GRPO. Not run on GPUs by this project; see docs/clusters.md.
compute_environment: LOCAL_MACHINE
distributed_type: FSDP
num_machines: 1
num_processes: 8
mixed_precision: "no" # `dtype` in the run's configuration sets the precision
fsdp_config:
  fsdp_version: 2
  fsdp_auto_wrap_policy: TRANSFORMER_BASED_WRAP
  fsdp_reshard_after_forward: true
  fsdp_state_dict_type: FULL_STATE_DICT
  fsdp_cpu_ram_efficient_loading: false # every process needs real weights for its share of the evaluation
  fsdp_offload_params: false

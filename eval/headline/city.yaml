# The CityLearn study of docs/protocol.md: the default model and recipe, on the real data.
suite: runs/city/real.jsonl
dtype: bfloat16
grpo:
  model_init_kwargs: {attn_implementation: eager} # the faster kernel for bfloat16 on the CPU that ran it

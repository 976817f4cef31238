"""`silr` under FSDP or DeepSpeed on a CPU. accelerate shards only among GPUs, so it is told that these are some."""

import os

import torch
from accelerate import DistributedType, PartialState

from silr_rl import main

if __name__ == "__main__":
    os.environ["DS_ACCELERATOR"] = "cpu"
    PartialState._prepare_backend = lambda *_, **__: ("gloo", DistributedType.MULTI_GPU)
    PartialState.set_device = lambda state: setattr(state, "device", torch.device("cpu"))
    main()

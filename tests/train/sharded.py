"""`silr` under FSDP or DeepSpeed on a CPU. accelerate shards only among GPUs, so it is told that these are some."""

import json
import os
from pathlib import Path

import torch
from accelerate import DistributedType, PartialState

from silr_rl import main

if __name__ == "__main__":
    if os.environ["RANK"] == "0":  # what the launcher made of its file, so that a resume need not be launched
        told = {key: value for key, value in os.environ.items() if key.startswith(("ACCELERATE_", "FSDP_"))}
        Path("launched.json").write_text(json.dumps(told))
    os.environ["DS_ACCELERATOR"] = "cpu"
    PartialState._prepare_backend = lambda *_, **__: ("gloo", DistributedType.MULTI_GPU)
    PartialState.set_device = lambda state: setattr(state, "device", torch.device("cpu"))
    main()

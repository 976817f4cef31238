"""Train LLM tool agents with GRPO on simulator-verified rewards.

The names in `__init__.pyi`, and in the `__all__` of `answers` and `plans`, are the public API; see docs/api.md.
"""

import gymnasium
import lazy_loader

gymnasium.register("silr_rl/Recovery-v0", "silr_rl.adapters.gym:RecoveryEnv")
gymnasium.register("silr_rl/Operation-v0", "silr_rl.adapters.days:OperationEnv")

# Imported on first use, so that `silr --help` answers at once.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

"""Measure and train world models that keep the distinctions control needs.

The names in `__init__.pyi` are the public library; every submodule but `sb3` and `xq` is private.

Axes, throughout: H history, T test, R rollout, K outcome, S state, O observation, A action,
E episode, B batch, L time, N step of a packed batch, Z latent, M model in a stack of seeds.
"""

from importlib.util import find_spec as _find_spec

from lazy_loader import attach_stub as _attach_stub

from qpwm.envs import register_environments as _register_environments

__getattr__, __dir__, __all__ = _attach_stub(__name__, __file__)
__all__.remove("sb3")  # which needs a package that `import *` must not

# The training benchmark runs on machines that have torch and numpy but no Gymnasium.
if _find_spec("gymnasium"):
    _register_environments()

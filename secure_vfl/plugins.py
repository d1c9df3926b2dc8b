"""All that a sampler, a trainer or a model family in another package needs: see docs/extending.md.

A sampler is a plain function, and needs nothing from here. What only a trainer uses is
provisional, and may change with a release.
"""

from secure_vfl.crypto.fixed_point import bits_for, dequantise, quantise
from secure_vfl.crypto.scheme import Layout
from secure_vfl.models.families import Family
from secure_vfl.models.metrics import classification, regression
from secure_vfl.models.objective import SquaredLoss
from secure_vfl.models.optimisers import COEFFICIENT_CAP, QuadraticBfgs, ScaledBfgs
from secure_vfl.models.quadratic import minimise_quadratic
from secure_vfl.net.messages import Encrypted, Message
from secure_vfl.protocols.mediated.secure_sum import SecureSum, open_masked, reveal, reveal_cost
from secure_vfl.protocols.mediated.trainers import Trainer, iteration, penalty_for
from secure_vfl.protocols.workflow import Fit
from secure_vfl.runtime.views import Declaration, Leak, Stake, Who

__all__ = ["Family", "SquaredLoss", "classification", "regression"]
__all__ += ["Declaration", "Encrypted", "Fit", "Leak", "Message", "Stake", "Trainer", "Who"]
__all__ += ["Layout", "SecureSum", "bits_for", "dequantise", "open_masked", "quantise", "reveal"]
__all__ += ["minimise_quadratic", "penalty_for", "reveal_cost"]
__all__ += ["COEFFICIENT_CAP", "QuadraticBfgs", "ScaledBfgs", "iteration"]

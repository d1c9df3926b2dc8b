"""Computing on shares, for protocols of your own. Provisional: see docs/two-party.md."""

from secure_vfl.mpc.command import main
from secure_vfl.mpc.curves import EXPONENTIAL, SIGMOID
from secure_vfl.mpc.runners import Outcome, count, run, run_party
from secure_vfl.mpc.session import Session
from secure_vfl.mpc.shared import Bits, Input, Shared

__all__ = ["EXPONENTIAL", "SIGMOID", "Bits", "Input", "Outcome", "Session", "Shared"]
__all__ += ["count", "main", "run", "run_party"]

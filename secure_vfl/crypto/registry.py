"""The schemes, by name. Ours load on first use too, since some need an extra."""

from importlib.metadata import EntryPoint
from typing import Any

from secure_vfl.crypto.scheme import Scheme
from secure_vfl.registry import Registry

GROUP = "secure_vfl.schemes"
PLAIN = "insecure-plain"
_OWN = {
    "paillier": "paillier:Paillier",
    "phe": "textbook:Textbook",
    "damgard-jurik": "damgard_jurik:DamgardJurik",
    "okamoto-uchiyama": "okamoto_uchiyama:OkamotoUchiyama",
    "bfv": "bfv:Bfv",
    "masking": "masking:Masking",
    PLAIN: "plain:InsecurePlain",
}
_EXTRAS = {"bfv": "install the extra, with pip install '.[bfv]' in the checkout"}


def _built_in() -> dict[str, EntryPoint]:
    return {name: EntryPoint(name, f"secure_vfl.crypto.{at}", GROUP) for name, at in _OWN.items()}


def _adopt(_: str, found: Any) -> type[Scheme]:
    if not (isinstance(found, type) and issubclass(found, Scheme)) or found.__abstractmethods__:
        raise TypeError("it is no complete Scheme")
    if getattr(found, "tier", "") not in ("sums", "linear") or not hasattr(found, "assumption"):
        raise TypeError("it does not state its tier and assumption")
    return found


SCHEMES = Registry("scheme", GROUP, _built_in, _adopt, _EXTRAS)

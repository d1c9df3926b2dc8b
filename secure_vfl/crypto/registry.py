"""The schemes, by name. Ours load on first use too, since some need an extra."""

from importlib.metadata import EntryPoint
from typing import Any, cast

from secure_vfl.crypto.plain import InsecurePlain
from secure_vfl.crypto.products.adapter import Adapted
from secure_vfl.crypto.products.contract import ProductScheme
from secure_vfl.crypto.products.plain import Clear
from secure_vfl.crypto.scheme import BaseScheme, Scheme
from secure_vfl.registry import Registry

GROUP = "secure_vfl.schemes"
PLAIN, LATTICE, PAILLIER = "insecure-plain", "lattice", "paillier"
_OWN = {
    LATTICE: "lattice.scheme:Lattice",
    PAILLIER: "paillier:Paillier",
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


def _adopt(_: str, found: Any) -> type[BaseScheme]:
    known = isinstance(found, type) and issubclass(found, Scheme | ProductScheme)
    if not known or found.__abstractmethods__:
        raise TypeError("it is no complete Scheme or ProductScheme")
    tiers = ("sums", "linear") if issubclass(found, Scheme) else ("products",)
    if getattr(found, "tier", "") not in tiers or not hasattr(found, "assumption"):
        raise TypeError("it does not state its tier and assumption")
    return cast(type[BaseScheme], found)


SCHEMES = Registry("scheme", GROUP, _built_in, _adopt, _EXTRAS)


def products_of(scheme: BaseScheme) -> ProductScheme:
    """For a scheme of the `products` or the `linear` tier."""
    if isinstance(scheme, ProductScheme):
        return scheme
    return Clear(scheme.key_bits) if type(scheme) is InsecurePlain else Adapted(scheme)

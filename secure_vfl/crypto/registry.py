"""Finds a scheme by its name."""

from secure_vfl.crypto.paillier import Paillier
from secure_vfl.crypto.plain import InsecurePlain
from secure_vfl.crypto.scheme import Scheme
from secure_vfl.errors import SettingsError

SCHEMES: dict[str, type[Scheme]] = {"paillier": Paillier, "insecure-plain": InsecurePlain}


def find_scheme(name: str) -> type[Scheme]:
    if name not in SCHEMES:
        raise SettingsError(f"there is no scheme {name!r}", f"choose from {', '.join(SCHEMES)}")
    return SCHEMES[name]

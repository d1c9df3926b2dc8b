"""Finds a scheme by its name: ours, or one that another package offers as an entry point."""

from functools import cache
from importlib.metadata import EntryPoint, entry_points

from secure_vfl.crypto.scheme import Scheme
from secure_vfl.errors import SettingsError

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
_EXTRAS = {"bfv": "bfv"}


@cache
def _entries() -> dict[str, EntryPoint]:
    """A plug-in cannot take the name of one of ours."""
    own = {name: EntryPoint(name, f"secure_vfl.crypto.{at}", GROUP) for name, at in _OWN.items()}
    return own | {entry.name: entry for entry in entry_points(group=GROUP) if entry.name not in own}


def scheme_names() -> list[str]:
    return list(_entries())


def find_scheme(name: str) -> type[Scheme]:
    """Imports only the scheme that is asked for, so a broken one harms no other."""
    if name not in _entries():
        raise SettingsError(f"there is no scheme {name!r}", f"choose from {', '.join(_entries())}")
    entry, remedy = _entries()[name], "repair or uninstall its package"
    if name in _EXTRAS:
        remedy = f"install the extra, with pip install '.[{_EXTRAS[name]}]' in the checkout"
    try:
        found = entry.load()
    except (Exception, SystemExit) as error:
        cause = f"the scheme {name} cannot be loaded ({type(error).__name__}: {error})"
        raise SettingsError(cause, remedy) from None
    if not (isinstance(found, type) and issubclass(found, Scheme)) or found.__abstractmethods__:
        raise SettingsError(f"the scheme {name} ({entry.value}) is no complete Scheme", remedy)
    if getattr(found, "tier", "") not in ("sums", "linear") or not hasattr(found, "assumption"):
        raise SettingsError(f"the scheme {name} does not state its tier and assumption", remedy)
    return found

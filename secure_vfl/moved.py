"""Released pickles name their classes by module. These stand-ins lead to today's modules."""

import importlib
import sys
from types import ModuleType

_HOMES = {
    "models.network": ("horizontal.network", "Network"),
    "parties.encoding": ("tables.encoding", "Encoding", "Quantity", "Category"),
    "parties.labels": ("tables.labels", "Target"),
    "parties.model_part": ("stores.model_part", "ModelPart"),
    "protocols.coreset": ("coresets.draw", "Coreset"),
    "protocols.horizontal": ("horizontal.protocol", "Model"),
}


class _Moved(ModuleType):
    def __getattr__(self, name: str) -> object:
        home, *names = _HOMES.get(self.__name__.partition(".")[2], ("",))
        if name not in names:
            raise AttributeError(name)
        return getattr(importlib.import_module(f"secure_vfl.{home}"), name)


sys.modules.update({f"secure_vfl.{x}": _Moved(f"secure_vfl.{x}") for x in (*_HOMES, "parties")})

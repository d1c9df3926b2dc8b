"""Brings what earlier releases stored up to today's formats, as it is loaded.

No other module knows an earlier format. Each step here takes plain data one version on, and spells
out the names and defaults of its own time, so that no later change can alter what it means.
"""

import importlib
import re
import sys
from collections.abc import Callable, Iterator
from functools import partial
from itertools import combinations, product
from types import ModuleType
from typing import Any, TypeAlias

from msgspec import UNSET

from secure_vfl.names import fold

Data: TypeAlias = dict[str, Any]


class Format:
    def __init__(self, *steps: Callable[[Data], object]) -> None:
        """The first step edits a document of version 1 into one of version 2, and so on."""
        self._steps, self.version = steps, len(steps) + 1

    def upgrade(self, document: Data) -> Data:
        """In place. One that gives no version, as a person may write it, has today's."""
        for step in self._steps[document.get("version", self.version) - 1 :]:
            step(document)
            document["version"] = self.version
        return document


# Jobs


def _first_listed_partner(roster: Data) -> str:
    """It was the first that the label party's operator did not run, if there was such a one."""

    def operator(party: str) -> str:
        return fold(roster.get("operators", {}).get(party, party))

    holder = roster["label_party"]
    partners = [party for party in roster["parties"] if party != holder]
    return str(min(partners, key=lambda party: operator(party) == operator(holder)))


def _keep_what_was_agreed(job: Data) -> None:
    """Says outright what was left to defaults that have since changed."""
    settings, roster = job["settings"], job["roster"]
    for name in ("protocol", "sampler", "tol"):
        if not settings.get(name):
            settings.pop(name, None)
    settings.setdefault("scheme", "paillier")
    if roster.get("program") == "sealed":
        settings.setdefault("protocol", "sealed")
        if settings.get("coreset", "auto") == "auto":
            settings["refine"] = settings.get("refine") or 0
        if len(roster["parties"]) > 2:
            settings["first_partner"] = _first_listed_partner(roster)
        return
    private = settings.get("epsilon") is not None
    logistic = settings["model"] == "logistic"
    settings.setdefault("protocol", "shuffled" if logistic and not private else "gram")
    settings.setdefault("sampler", "uniform" if private else "paper")
    settings.setdefault("score_step", 0.0)
    if settings["protocol"] == "shuffled":
        settings.setdefault("margin_step", 0.0)


FEDERATION = Format(_keep_what_was_agreed)


def as_signed(federation: Data) -> tuple[Data, Data] | None:
    """The settings and the roster of a file of version 1, as its signed pages digest them."""
    if federation.get("version") != 1:
        return None
    unset = dict.fromkeys(["seed", "epsilon", "delta", "schema"])
    return unset | federation["settings"], federation["roster"]


# Model parts


def _remember_the_file(part: Data) -> None:
    """Version 1 knew nothing of how its file was written, so its readings are the lenient ones."""
    encoders = part["encoding"]["encoders"]
    for encoder in encoders:
        if encoder.get("kind") == "date":  # Two-digit years lie around the dates of training.
            encoder["style"] = {"first_year": int(1970 + encoder["mean"] // 365.2425) - 50}
    names = [re.sub(r" \(\d+\)$", "", encoder["column"]) for encoder in encoders]
    part["layout"] = {"ticks": True, "repeated": names}


def _keep_the_parts_job(part: Data) -> None:
    _keep_what_was_agreed(part["job"])
    layout = part.setdefault("layout", {})
    layout["repeated"] = layout.get("repeated") or ()  # A pickle has None.
    layout["arrow_ticks"] = True
    part["exposed"] = None
    settings = part["job"]["settings"]
    refined = (settings.get("refine") or 0) > 1 and settings["coreset"] != "none"
    if settings["model"] == "poisson" and refined and part.get("target"):
        part["caveat"] = (
            "this model of counts was refined by a release whose passes could make every "
            "prediction several times too low; train it again"
        )


PART = Format(_remember_the_file, _keep_the_parts_job)


# Checkpoints


def _start_afresh(checkpoint: Data) -> None:
    """Its rounds would not replay, and its passes over counts may be wrong."""
    checkpoint.clear()
    checkpoint["void"] = "an earlier release wrote the checkpoint"


CHECKPOINT = Format(_start_afresh)


# Suites and their journals


def _mark_the_sweeps(suite: Data) -> None:
    """What was left to a default depends on the protocol, and a sweep may list several."""
    for sweep in suite.get("sweep", []):
        sweep["version"] = 1


def _keep_the_runs_defaults(run: Data) -> None:
    if run.get("protocol") == "sealed":
        usual = "guided"
        run.setdefault("scheme", "paillier")
        run.setdefault("refine", 0)
    else:
        usual = "uniform" if run.get("epsilon") else "paper"
        run["protocol"] = run.get("protocol") or "mediated"
        run.setdefault("score_step", 0)
        run.setdefault("margin_step", 0)
    if run.get("sampler", "paper") == "paper":
        run["sampler"] = usual


SUITE, RUN_OF_A_SWEEP = Format(_mark_the_sweeps), Format(_keep_the_runs_defaults)

_FIRST_GAINS = {
    "gain_server_records": "records_decoded",
    "gain_server_labels": "server_label_gain",
    "gain_partner_labels": "party_label_gain",
    "gain_key_holder_rows": "rows_linked",
    "gain_key_holder_records": "records_from_margins",
}


def _fill_in_the_row(entry: Data) -> None:
    row = entry["row"]
    if "_bill" in row:
        _keep_what_was_agreed(row["_bill"][0])
    for gain, measure in _FIRST_GAINS.items():
        if row.get(measure) is not None:
            row.setdefault(gain, min(row[measure], 1))
    for gain in [name for name in row if name.startswith("gain_")]:
        of_scores = gain in ("gain_label_party_records", "gain_label_party_rows")
        row[f"{'scoring' if of_scores else 'training'}_{gain}"] = row[gain]
    for unit, phase in product(["bytes", "seconds"], ["refine", "predict", "errors"]):
        if f"{unit}_train" in row:
            row.setdefault(f"{unit}_{phase}", 0)
    entry["labels"] = {}


JOURNAL = Format(_fill_in_the_row)

_FIRST_READING = dict.fromkeys(["id", "label", "positive", "decimal_mark", "date_order"], "")


def earlier_spellings(cell: Data) -> Iterator[Data]:
    """Each way in which a journal of version 1, which keeps only a digest, may know this cell."""
    if "source" not in cell:
        return
    source = {name: value for name, value in cell["source"].items() if value is not None}
    lists = {"categorical": [], "drop": [], "strict": False}
    source["reading"] = _FIRST_READING | lists | source["reading"]
    cell = cell | {"source": source}
    if "method" not in cell:
        yield cell
        return
    options, method = cell["options"], cell["method"]
    protocol, private = options["protocol"], options.get("epsilon")
    if protocol == "sealed":
        if "scheme" not in options:
            return  # It is lattice, and the same words meant paillier.
        implied, usual = ["scheme"] if options["scheme"] == "paillier" else [], "guided"
        implied += ["refine"] if options.get("refine") == 0 else []
    else:
        steps = ["score_step", "margin_step"] if protocol == "shuffled" else ["score_step"]
        if any(step not in options for step in steps):
            return  # It rounds, and the same words did not.
        implied = [step for step in ("score_step", "margin_step") if options.get(step) == 0]
        if protocol == ("shuffled" if source["model"] == "logistic" and not private else "gram"):
            implied.append("protocol")
        usual = "uniform" if private else "paper"
    methods = {method} - {"paper"} | ({"paper"} if method == usual else set())
    unsaid = [names for count in range(4) for names in combinations(implied, count)]
    for method in methods:
        for names in unsaid:
            said = {name: value for name, value in options.items() if name not in names}
            yield (spelled := cell | {"method": method, "options": said})
            if not cell["reverse"]:
                yield {name: value for name, value in spelled.items() if name != "reverse"}


# Pickles


def _without_our_classes(pickled: Data) -> None:
    """The stand-ins below have already made plain data of all but an estimator's `_groups`."""
    attributes = pickled["attributes"]
    if groups := attributes.get("_groups"):
        attributes["_groups"] = vars(groups)
        attributes["_groups"]["label_party"] = attributes["_groups"].pop("roster")["label_party"]
        attributes.setdefault("_reading", {"id": "row"})


PICKLE = Format(_without_our_classes)


def stamped(state: Data) -> Data:
    """A pickle of version 1 was just the object's attributes."""
    return state if "attributes" in state else {"version": 1, "attributes": state}


def _as_data(tag: str, **fields: Any) -> Data:
    renamed = {"strength": "lambda", "program_name": "program"}
    data = {renamed.get(name, name): x for name, x in fields.items() if x is not UNSET}
    return data | {"type": tag} if tag else data


_TAGS = {"Quantity": "quantity", "Category": "category", "Bins": "bins"}
FORMER_MODULES = {
    "settings": ("Agreement", "Roster", "Settings"),
    "parties": (),
    "parties.encoding": ("Encoding", "Quantity", "Category"),
    "parties.labels": ("Target",),
    "parties.model_part": ("ModelPart",),
    "stores.model_part": ("ModelPart", "Linear"),
    "tables.encoding": ("Encoding",),
    "tables.encoders": ("Quantity", "Category", "Bins"),
    "tables.labels": ("Target",),
    "tables.reading": ("Reading",),
    "tables.styles": ("Style", "Layout", "Profile"),
    "models.network": ("Network",),
    "protocols.coreset": ("Coreset",),
    "protocols.horizontal": ("Model",),
}
"""Where pickles of version 1 look for our classes. No real module may take one of these names."""
_STILL_CLASSES = {
    "Network": "horizontal.network",
    "Coreset": "coresets.draw",
    "Model": "horizontal.protocol",
}


class _StandIn(ModuleType):
    def __getattr__(self, name: str) -> object:
        if name not in FORMER_MODULES[self.__name__.partition(".")[2]]:
            raise AttributeError(name)
        if name in _STILL_CLASSES:
            return getattr(importlib.import_module(f"secure_vfl.{_STILL_CLASSES[name]}"), name)
        return partial(_as_data, _TAGS.get(name, ""))


sys.modules.update({f"secure_vfl.{x}": _StandIn(f"secure_vfl.{x}") for x in FORMER_MODULES})

UNCHANGED = Format()
"""Of every other file: its first version is today's."""

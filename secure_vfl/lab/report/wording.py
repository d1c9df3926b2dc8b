"""How the report names measures and settings."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from secure_vfl.lab.bench.results import Group
from secure_vfl.lab.bench.training_cell import LABELLED
from secure_vfl.units import in_bytes, in_percent, in_time, significant


class Measure(NamedTuple):
    title: str
    show: Callable[[Any], str] = "{:.4f}".format
    logarithmic: bool = False


def _times(value: float) -> str:
    return f"{significant(value)}×"


def _count(value: float) -> str:
    return f"{value:,.0f}"


_SHORT, _SHARE = "{:.3g}".format, "{:.2f}".format
MEASURES = {
    "coreset": Measure("coreset size m", _count, True),
    "coreset_rows": Measure("rows used", _count, True),
    "train_rows": Measure("training rows n", _count, True),
    "parties": Measure("parties T", _count),
    "lambda": Measure("penalty λ", "{:g}".format, True),
    "rounds": Measure("rounds", _count),
    "passes": Measure("passes", _count),
    "gap": Measure("estimated gap", in_percent),
    "bytes": Measure("total traffic", in_bytes, True),
    "bytes_coreset": Measure("sampling traffic", in_bytes),
    "seconds": Measure("time", in_time, True),
    "seconds_coreset": Measure("sampling time", in_time),
    "forecast_bytes": Measure("forecast traffic", in_bytes),
    "forecast_seconds": Measure("forecast time", in_time),
    "computed_lan_seconds": Measure("1 Gbit/s, 0.5 ms", in_time, True),
    "computed_wan_seconds": Measure("100 Mbit/s, 50 ms", in_time, True),
    "link_seconds": Measure("time on the link", in_time, True),
    "computed_cpu_seconds": Measure("CPU time", in_time, True),
    "traffic_saving": Measure("less traffic", _times),
    "speed_up": Measure("speed-up", _times),
    "auc": Measure("test AUC"),
    "f1": Measure("test F1"),
    "balanced_accuracy": Measure("balanced accuracy"),
    "rmse": Measure("test RMSE", "{:.4g}".format),
    "deviance": Measure("test deviance", "{:.4g}".format),
    "train_loss": Measure("training loss", "{:.4g}".format),
    "excess_objective": Measure("excess objective", in_percent, True),
    "closeness": Measure("model closeness", _SHORT, True),
    "observed_epsilon": Measure("observed ε", _SHORT, True),
    "statistical_dimension": Measure("statistical dimension", _SHORT),
    "pf": Measure("share pruned from large classes", "{:g}".format),
    "accuracy": Measure("accuracy", "{:.1%}".format),
    "kept_fraction": Measure("rows kept", "{:.0%}".format),
    "local_gradients": Measure("row gradients", _count),
    "class_skew_before": Measure("class skew before", _SHARE),
    "class_skew_after": Measure("after", _SHARE),
    "bytes_to_target": Measure("traffic to the target", in_bytes),
    "keygen_ms": Measure("keygen", lambda x: in_time(x / 1e3)),
    "encrypt_us": Measure("encrypt", lambda x: in_time(x / 1e6)),
    "decrypt_us": Measure("decrypt", lambda x: in_time(x / 1e6)),
    "add_us": Measure("add", lambda x: in_time(x / 1e6)),
    "product_ms": Measure("product", lambda x: in_time(x / 1e3)),
}
_SETTINGS = {
    "method": "{}",
    "protocol": "{}",
    "scheme": "{}",
    "sum_scheme": "sums by {}",
    "key_bits": "{} bits",
    "coreset": "m = {}",
    "lambda": "λ = {:g}",
    "penalty": "{}",
    "parties": "{} parties",
    "reverse": "label at the last party",
    "rows": "{} rows",
    "epsilon": "ε = {:g}",
    "min_support": "min-support {}",
    "score_step": "score step {:g}",
    "margin_step": "margin step {:g}",
    "refine": "refine {}",
    "release_coefficients": "coefficients released",
    "open_test_scores": "test scores opened",
    "round_form": "{} rounds",
    "delta": "δ = {:g}",
    "tol": "tol {:g}",
    "max_rounds": "max-rounds {}",
    "align": "{} alignment",
    "basis": "{}",
    "mbps": "{:g} Mbit/s",
    "latency_ms": "{:g} ms",
    "lambdas": "λ from {}",
    "bins": "{} bins",
    "class_weight": "{} classes",
    "weighted": "weighted",
    "classes": "{} classes",
    "repeated_ids": "repeated IDs",
    "pf": "pf = {:g}",
    "pl": "pl = {:g}",
    "centres": "{} centres",
    "hidden": "{} hidden",
    "clients": "{} clients",
    "alpha": "α = {:g}",
    "epochs": "{} epochs",
    "rounds": "{} rounds",
    "beta": "β = {:g}",
    "warmup_rounds": "{} warm-up rounds",
    "warmup_epochs": "{} warm-up epochs",
    "learning_rate": "learning rate {:g}",
}
_ABSENT = {
    "sum_scheme": "sums by the same scheme",
    "coreset": "no coreset",
    "reverse": "label at the first party",
    "rows": "all rows",
    "epsilon": "no noise",
    "score_step": "exact scores",
    "margin_step": "exact margins",
    "refine": "the default passes",
    "release_coefficients": "the model in shares",
    "open_test_scores": "tested on shares",
    "round_form": "the cheaper rounds",
    "pf": "no pruning",
    "mbps": "no slow link",
    "lambdas": "one λ",
    "bins": "no bins",
    "class_weight": "classes as they are",
}


def varying(groups: Sequence[Group]) -> list[str]:
    shared = [name for name in dict.fromkeys([*_SETTINGS, *LABELLED]) if name in groups[0].settings]
    return [name for name in shared if len({own[name] for own in groups}) > 1]


def label(own: Group, names: Sequence[str]) -> str:
    silent = {
        "sum_scheme": own["scheme"],
        "coreset": "none",
        "refine": "auto",
        "pf": 0,
        "pl": own["pl"] if "pf" in names else None,
    }
    shown = [
        name
        for name in names
        if own[name] not in (None, silent.get(name)) and (own[name] or name != "rows")
    ]
    return ", ".join(_SETTINGS.get(name, f"{name} {{}}").format(own[name]) for name in shown)


def row_label(own: Group, names: Sequence[str]) -> str:
    """A row that has none of the settings is named by what it lacks."""
    return label(own, names) or ", ".join(_ABSENT[name] for name in names if name in _ABSENT)


def with_range(own: Group, name: str) -> str:
    """The median, then the least and the most."""
    show, values = MEASURES[name].show, own.values(name)
    low, high = show(min(values)), show(max(values))
    return show(own[name]) + f" ({low} to {high})" * (low != high)


def run_count(own: Group) -> str:
    count = len(own.runs)
    failed = f"; {own.failed} more FAILED" * bool(own.failed)
    return f"{f'medians of {count} runs' if count > 1 else 'one run'}{failed}"


def failed_note(own: Group) -> str:
    return f" ({own.failed} of {own.failed + len(own.runs)} failed)" * bool(own.failed)

"""Whether a job's model, protocol, sampler and other options go together."""

from collections.abc import Iterator
from typing import NamedTuple

from secure_vfl.agreed.settings import Settings
from secure_vfl.errors import SettingsError, require, require_range
from secure_vfl.programs import PROGRAMS
from secure_vfl.protocols.methods import METHODS, SAMPLERS, Method

_SAMPLERS = (
    "⟨sampler=uniform⟩ costs the most quality, and may miss a rare class. Its draw shows nothing.",
    "⟨sampler=paper⟩ costs less, but much on a rare class. It can show the server sampled labels.",
    "⟨sampler=two-stage⟩ costs the least, for more traffic. It shows labels to partners too.",
)


class Need(NamedTuple):
    """Something that the options ask of the protocol."""

    is_met: object
    cause: str
    remedy: str


def _noise(method: Method, wanted: bool = True) -> Need:
    cause = f"the protocol {method.name} opens values without noise"
    return Need(method.private or not wanted, cause, "use ⟨protocol=gram⟩ with ⟨epsilon⟩")


def require_noise(method: Method) -> None:
    is_met, cause, remedy = _noise(method)
    require(bool(is_met), cause, remedy)


def needs(settings: Settings) -> Iterator[Need]:
    """The same ones in the same order, whatever the protocol. The gravest come first."""
    family, method = settings.family, METHODS[name := settings.protocol]
    others = " or ".join(own.name for own in METHODS.own() if own.supports(family))
    yield Need(
        method.supports(family),
        f"the {name} protocol fits only {method.fits}",
        f"use {others or 'the protocol of its package'} for {family.name}",
    )
    yield _noise(method, settings.private)
    yield Need(
        settings.penalty in method.penalties
        and (settings.penalty != "l1" or method.takes_l1(family)),
        f"the protocol {name} has no {settings.penalty} penalty for {family.name}",
        "use the other ⟨penalty⟩, or ⟨protocol=mediated⟩",
    )
    yield Need(
        settings.refine != "auto" or method.refines,
        f"the protocol {name} does not choose a number of passes",
        "give ⟨refine⟩ a number",
    )
    yield Need(
        settings.sum_scheme == settings.scheme or not PROGRAMS[method.program].paired,
        f"{name} makes no secure sums, so it has no use for a second scheme",
        "leave out ⟨sum_scheme⟩",
    )
    on_shares = [
        x for x, scheme in settings.schemes(linear=True).items() if scheme.tier == "products"
    ]
    yield Need(
        PROGRAMS[method.program].paired or not on_shares,
        f"the scheme {' '.join(on_shares)} only multiplies shares, and {name} has none",
        "use ⟨protocol=sealed⟩, or ⟨scheme=paillier⟩",
    )
    sampler = SAMPLERS[settings.sampler] if settings.sampler else None
    yield Need(
        not sampler or method.draws_by(sampler),
        f"the protocol {name} cannot draw by the sampler {settings.sampler}",
        "that sampler follows the labels, so it needs ⟨protocol=sealed⟩, which hides the sample"
        if sampler and sampler.shows_labels
        else "use another ⟨protocol⟩, or let it draw: its default sampler, and ⟨coreset⟩ as a size",
    )
    for option, declared in Settings.declared().items():
        if refusal := declared.option.refusal:
            able = [f"⟨protocol={own.name}⟩" for own in METHODS.own() if option in own.options]
            yield Need(
                option in method.options or not getattr(settings, declared.attribute),
                f"the protocol {name} {refusal}",
                f"leave out ⟨{option}⟩, or use {' or '.join(able)}",
            )


def _check_sampler(settings: Settings, benchmark: bool) -> None:
    if not settings.sampler:
        if settings.coreset == "none":
            return
        raise SettingsError(
            f"under {settings.protocol} a server sees the coreset, so ⟨coreset⟩ needs a sampler",
            "leave it out to train on all rows, or name one",
            _SAMPLERS,
        )
    sampler, size = SAMPLERS[settings.sampler], settings.coreset
    least = max(sampler.fewest_draws, METHODS[settings.protocol].fewest_draws)
    require_range("coreset", isinstance(size, str) or size >= least, f"of {least} or more, or none")
    require(
        sampler.oblivious or not settings.private,
        f"the sampler {sampler.name} picks rows by their data, so the sample itself would "
        "break differential privacy",
        "use ⟨sampler=uniform⟩",
    )
    require(
        benchmark or not sampler.needs_classes,
        f"the sampler {sampler.name} needs the labels at every party, so it is benchmark-only",
        "use sqrt-leverage",
    )


def _check_standard_errors(settings: Settings) -> None:
    passes = settings.refine == "auto" or (settings.refine or 0) > 1
    for is_met, cause, remedy in [
        (
            settings.penalty != "l1",
            "an L1 penalty chooses the columns",
            "use ⟨penalty=l2⟩ on those that it keeps",
        ),
        (
            not settings.class_weight,
            "balancing invents rows of the rarer class",
            "leave out ⟨class_weight⟩, and set ⟨threshold⟩",
        ),
        (
            passes or settings.coreset == "none",
            "a coreset's model has the error of its draw too",
            "leave out ⟨coreset⟩ and ⟨refine⟩, or add ⟨refine=10⟩",
        ),
    ]:
        require(is_met, f"standard errors would be wrong, since {cause}", remedy)


def check(settings: Settings, benchmark: bool = False) -> None:
    family = settings.family
    require(
        settings.penalty in family.penalties,
        f"{family.name} has an {family.penalties[0]} penalty",
        "leave out ⟨penalty⟩",
    )
    for is_met, cause, remedy in needs(settings):
        require(bool(is_met), cause, remedy)
    for option in ("class_weight", "classes"):
        unfit = getattr(settings, option) and not family.binary
        require(not unfit, f"{family.name} has no classes", f"leave out ⟨{option}⟩")
    two_classes = family.binary and not settings.classes
    require(two_classes or not settings.points, "⟨points⟩ is for two classes", "leave it out")
    _check_sampler(settings, benchmark)
    if settings.standard_errors:
        _check_standard_errors(settings)

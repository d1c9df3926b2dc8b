"""When a model is not good enough, what to say and what to do about it."""

from secure_vfl.agreed.settings import PASSED_ROWS, Settings
from secure_vfl.errors import spell
from secure_vfl.models.optimisers import Limit, Verdict
from secure_vfl.programs import SEALED
from secure_vfl.protocols.assessment import Assessment
from secure_vfl.protocols.methods import method_for
from secure_vfl.units import in_percent

STOPPED = "training stopped at"
LARGE_GAP, NEAR = 0.02, 1e-3
_HIGHER_IS_BETTER = {"log_loss": False, "auc": True, "deviance": False, "rmse": False}


def _refine(settings: Settings) -> str:
    if "refine" in method_for(settings).options:
        return "⟨refine=10⟩"
    return f"⟨refine=10⟩ with ⟨protocol={SEALED}⟩"


def _beyond_the_budget(settings: Settings, verdict: Verdict, above: str) -> str:
    """If the passes that a job makes by default were too few."""
    budget = f"by default all passes together cover up to {PASSED_ROWS:,} rows"
    remedy = "to go on, give ⟨refine⟩ a number, such as 30"
    if verdict.gap is None:
        return f"this is a coreset's model, and was not checked on all rows: {budget}; {remedy}"
    only_checked = verdict.passes == settings.targets and verdict.gap > max(settings.tol, NEAR)
    if only_checked or verdict.limit is Limit.PASSES:
        stopped = f"{STOPPED} {verdict.passes} pass(es) before it was sure to have converged"
        return f"{stopped}, at {above}: {budget}; {remedy}"
    return ""


def on_convergence(settings: Settings, verdict: Verdict) -> list[str]:
    """Warnings."""
    above = f"an estimated {in_percent(verdict.gap or 0)} above the best objective on all rows"
    if settings.refine == "auto" and (warning := _beyond_the_budget(settings, verdict, above)):
        return [spell(warning)]
    if verdict.converged:
        checked = f"the coreset's model is {above}; raise ⟨refine⟩, as to 10, or ⟨coreset⟩"
        return [spell(checked)] * (settings.refine == 1 and (verdict.gap or 0) > LARGE_GAP)
    if verdict.limit is Limit.PASSES:
        stopped = f"{STOPPED} ⟨refine={settings.refine}⟩ before it was sure to have converged"
        return [spell(f"{stopped}, at {above}; raise that")]
    if verdict.limit is Limit.NEITHER:
        stalled = f"{STOPPED} round {verdict.rounds} before it converged, as it could go no further"
        drop = "drop a column that gives the label away or nearly repeats another party's"
        return [spell(f"{stalled}; raise ⟨lambda⟩, tame extreme values with ⟨bins⟩, or {drop}")]
    warning = f"{STOPPED} ⟨max_rounds={settings.max_rounds}⟩ before it converged; raise that"
    coarse = ", or use a finer ⟨margin_step⟩ or a looser ⟨tol⟩" * bool(settings.margin_step)
    return [spell(warning + coarse)]


def on_coefficients(settings: Settings, coarse: bool) -> list[str]:
    """Notes. A `coarse` model is a coreset's, which no pass has improved."""
    if settings.private or not coarse:
        return []
    noisy = "A coreset's coefficients are noisy, and small ones may change sign from run to run."
    return [spell(f"{noisy} Before you interpret them, use {_refine(settings)}.")]


def _remedy(settings: Settings, coarse: bool) -> str:
    if settings.private:
        return (
            "privacy's noise outweighs the partners' columns, so raise ⟨epsilon⟩ or use more rows"
        )
    if not method_for(settings).true_loss and settings.family.binary:
        return f"this protocol fits a stand-in for the loss, so use ⟨protocol={SEALED}⟩"
    if not coarse:
        return (
            "the partners' columns may add nothing here, so try a larger ⟨lambda⟩ or a list of "
            "them, or keep the label party's own model"
        )
    guided = settings.family.binary and method_for(settings).program != SEALED
    other = f", or ⟨protocol={SEALED}⟩, whose sample follows the labels" * guided
    cause = "the coreset may cost more than the partners add"
    return f"{cause}, so use {_refine(settings)} or a larger ⟨coreset⟩{other}"


def on_baseline(settings: Settings, coarse: bool, party: str, found: Assessment) -> list[str]:
    """A warning if the joint model's loss, or its ranking, is the worse on the test rows."""
    (joint, alone), worse, sure = found.metrics, [], False
    for name, higher in _HIGHER_IS_BETTER.items():
        difference = found.differences.get(name)
        if not difference or (name == "rmse" and "deviance" in joint):
            continue
        if (difference["value"] or 0) * (-1 if higher else 1) > 0:
            worse.append(f"{name} {joint[name]:.4g} against {alone[name]:.4g}")
            sure |= (difference["low"] or 0) * (difference["high"] or 0) > 0
    if not worse:
        return []
    figures = ", ".join(worse) + ("" if sure else ", which may be chance")
    cause = f"on the test rows the joint model is worse than {party}'s columns alone ({figures})"
    return [f"{cause}; {spell(_remedy(settings, coarse))}"]

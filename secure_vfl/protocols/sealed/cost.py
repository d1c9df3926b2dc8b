"""What a sealed job costs: its own steps, taken in a session that only counts."""

from dataclasses import replace

import numpy as np

from secure_vfl.agreed.settings import Settings
from secure_vfl.coresets.scores import ridge_leverage
from secure_vfl.errors import CapacityError
from secure_vfl.mpc import Session, keys
from secure_vfl.mpc.pair import nothing
from secure_vfl.mpc.post import Post
from secure_vfl.mpc.products import ProductWork
from secure_vfl.mpc.runners import at_once
from secure_vfl.net.messages import Message
from secure_vfl.protocols.intersection import COMMON_IDS, IdCounts, Spelling
from secure_vfl.protocols.sealed import model, objective, rounds
from secure_vfl.protocols.sealed.agreement import Extremes, Weighing
from secure_vfl.protocols.sealed.fits import groups_of
from secure_vfl.protocols.sealed.judging import Judge
from secure_vfl.protocols.sealed.lasso import Lasso
from secure_vfl.protocols.sealed.leaks import NextPass, NextRound, Withholding
from secure_vfl.protocols.sealed.passes import Passes
from secure_vfl.protocols.sealed.prediction import Scorer, unit
from secure_vfl.protocols.sealed.ranges import Ranges, check_cells
from secure_vfl.protocols.sealed.roles import has_cipher
from secure_vfl.protocols.sealed.sample import Sample, Source
from secure_vfl.protocols.sealed.standard_errors import Hessians
from secure_vfl.protocols.several_fits import Choice
from secure_vfl.protocols.sizes import FitWorkload, Workload
from secure_vfl.protocols.split import OwnWidth, split_cost
from secure_vfl.runtime.costs import Costs

PREPARING = 10  # The label party's own fit takes about as long as so many leverage passes.
WORKING_BYTES = 200_000_000  # For one block's transfers and products, beside what is kept.


def _to_partners(post: Post, message: Message) -> None:
    post.note(message, [post.hub], post.parties[:-1])


def _from_partners(post: Post, message: Message) -> None:
    post.note(message, post.parties[:-1], [post.hub])


async def _align(session: Session, counts: list[int]) -> None:
    session.post.meter.phase = "align"
    _from_partners(session.post, Spelling(0))
    _to_partners(session.post, Spelling(0))
    for each in filter(None, [[1] * len(session.parties), counts]):
        _from_partners(session.post, IdCounts(each[:1]))
        _to_partners(session.post, IdCounts(each[-1:]))
        await session.intersect([], dict(zip(session.parties, each, strict=True)), COMMON_IDS.name)


async def _fit(source: Source, picks: Sample | None, fit: FitWorkload, strength: float) -> None:
    session, post, ranges = source.session, source.session.post, source.ranges
    post.meter.phase = "train"
    sealed = await objective.unsealed(session, ranges, None, Lasso.of(ranges, strength))
    await sealed.seal(source, picks, nothing(ranges.sizes.sampled, len(post.parties) - 1))
    passes = Passes(Source(session, ranges.of_a_pass, None), sealed) if ranges.drawn else None
    if passes:
        _to_partners(post, NextPass(another=True))
        await rounds.the_anchor(passes, None)
        _to_partners(post, NextPass(another=False))
    with post.repeated(fit.rounds):
        post.note(NextRound(another=True), [post.hub], [session.partner])
        await rounds.a_round(sealed, None)
    _to_partners(post, NextRound(another=False))
    if passes and fit.passes:
        post.meter.phase = "refine"
        with post.repeated(fit.passes):
            _to_partners(post, NextPass(another=True))
            await rounds.a_pass(passes, None)
        _to_partners(post, NextPass(another=False))
    await model.kept(sealed, None)


async def _held_out(source: Source, settings: Settings, workload: Workload) -> None:
    """It takes no partner's coefficients to be withheld."""
    session = source.session
    post, widths, fits = session.post, workload.offered.widths, [None] * settings.targets
    hidden = dict(zip(session.parties, widths, strict=True))

    def judge(rows: int) -> Judge:
        return Judge(settings, Scorer(session, unit(settings), rows), widths, np.arange(rows))

    async def open_blocks(owners: list[str]) -> None:
        for owner in owners:
            block = model.block_of(session, owner, hidden.pop(owner), None)
            with post.repeated(len(fits)):
                await session.open(block, owner, "")
                if settings.standard_errors:
                    spread = replace(block, words=nothing(2 * len(block) ** 2))
                    await session.open(spread, owner, "")

    if settings.lambdas:
        await judge(workload.validation_rows).choose([None] * len(workload.fits))
        _to_partners(post, Choice(0))
    if not settings.open_test_scores:
        await judge(workload.test_rows).test(fits)
    for _ in fits if settings.standard_errors else ():
        await Hessians(Source(session, source.ranges.of_a_pass, None), None).spread(0)
    if settings.release_coefficients:
        post.meter.phase = "train"
        for tell in (_to_partners, _from_partners):
            tell(post, Withholding(withheld=False))
        await open_blocks(session.parties)
    if settings.open_test_scores and workload.test_rows:
        await open_blocks([name for name in hidden if name == session.hub])
        post.meter.phase = "predict"
        for _ in fits:
            await judge(workload.test_rows).scorer.summed(hidden, None)


async def _job(session: Session, costs: Costs, ranges: Ranges, workload: Workload) -> None:
    post, sizes, settings = session.post, ranges.sizes, costs.settings
    if settings.align == "private":
        await _align(session, workload.blinded_ids)
    post.meter.phase = "setup"
    for _ in range(2):  # Before and after `min_support`.
        post.note_everyones(OwnWidth(max(sizes.widths)))
    if sizes.spread:
        _to_partners(post, Weighing(0, 0))
    if ranges.linked:
        _from_partners(post, Extremes(0))
    await session.pair.connect()
    fits, source, picks = iter(workload.fits), Source(session, ranges, None), None
    for group in groups_of(settings.strengths) * settings.targets:
        post.work(ridge_leverage, sizes.rows * (PREPARING * sizes.widths[-1] + sizes.columns))
        if ranges.drawn:
            post.meter.phase = "coreset"
            picks = await source.picks(nothing(0), nothing(0))
        for strength in group:
            await _fit(source, picks, next(fits), strength)
    await _held_out(source, settings, workload)


def cost(costs: Costs, workload: Workload) -> None:
    job, ranges = (
        costs.job,
        Ranges.of(workload.final.sizes, costs.settings.family, costs.settings.penalty),
    )
    try:
        check_cells(ranges.sizes.sampled, ranges.sizes.columns)
    except CapacityError as error:
        costs.refusal = str(error)
    post = Post.counting(job.roster.order)
    session = Session(
        post, keys.counted(post, costs.product_key), job.first_partner, has_cipher(job)
    )
    split_cost(costs, workload.common_rows, costs.parties - 1)
    at_once(_job(session, costs, ranges, workload))
    costs.add(post.counts)
    kept = sum(
        times * costs.product_key.traffic(work.shape)[0].length
        for work, times in post.counts["train"].work.items()
        if isinstance(work, ProductWork) and not work.is_use and work.shape.uses > 1
    )
    costs.kept_bytes = WORKING_BYTES + kept // len(workload.fits)

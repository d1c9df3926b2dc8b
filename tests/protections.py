"""What `make mutants` removes beside the guards that it finds: a name, the code, its replacement.

A replacement leaves an honest run correct, so that only a test of the protection can notice it.
"""

# In place of a `Stream`.
NOUGHTS = 'type("", (), {"key": bytes, "words": lambda count: np.zeros(count, np.uint64)})'
PROTECTIONS = {
    "protocols/mediated/secure_sum.py": [
        (
            "the server's mask is zero",
            "masked, unmask = await cipher.mask(",
            "cipher.key.random_mask = lambda: 0; masked, unmask = await cipher.mask(",
        ),
        (
            "the label party's mask is zero",
            "masked, unmask = await me.sums.mask(",
            "me.sums.key.random_mask = lambda: 0; masked, unmask = await me.sums.mask(",
        ),
        ("the key holder adds no noise", "if noise is not None:", "if False:"),
    ],
    "protocols/mediated/keys.py": [
        ("no signature is checked", "    context.credentials.verify(", "    ("),
        (
            "the key holder's signature is not checked",
            "    _verify(context, KEY_HOLDER,",
            "    (context,",
        ),
        ("introductions are not checked", "_verify(context, name, run, own)", "pass"),
        ("a party's nonce is fixed", "Nonce(fresh_nonce())", "Nonce(bytes(16))"),
        ("the key holder's nonce is fixed", "theirs, fresh_nonce()", "theirs, bytes(16)"),
    ],
    "protocols/roles.py": [
        ("signatures leave out the job", "[context.job, run, keys]", "[run, keys]"),
        ("signatures leave out the run", "[context.job, run, keys]", "[context.job, keys]"),
        ("signatures leave out the keys", "[context.job, run, keys]", "[context.job, run]"),
    ],
    "net/nonces.py": [
        ("a nonce may be short", "min_length=NONCE_BYTES, ", ""),
        ("a nonce may be long", ", max_length=NONCE_BYTES", ""),
    ],
    "protocols/mediated/blinded_lists.py": [
        (
            "IDs are not shuffled",
            "Stream(fresh_key()).permutation(len(ids))",
            "np.arange(len(ids))",
        ),
        ("the shuffle is fixed", "Stream(fresh_key())", "Stream(bytes(32))"),
        ("the scalar is fixed", "order = fresh_key(),", "order = bytes(32),"),
    ],
    "protocols/mediated/trainers/shuffled.py": [
        ("the shuffle is fixed", "Shuffle(fresh_key())", "Shuffle(bytes(32))"),
        ("a fine step counts as a remedy", "< COARSE_STEP", "== 0"),
        ("the masked columns may outgrow memory", "if fitting and", "if"),
    ],
    "protocols/mediated/trainers/margins.py": [
        ("margins keep their order", "stream.permutation(rows),", "np.arange(rows),"),
        ("margins keep their signs", "stream.signs(rows)", "np.ones(rows, np.int64)"),
        ("margins are not rounded", "MARGIN_BITS, step)", "MARGIN_BITS)"),
    ],
    "protocols/mediated/trainers/encrypted_round.py": [
        ("products get no noise", "secrets.randbits(width)", "0"),
        ("products get narrow noise", "secrets.randbits(width)", "secrets.randbits(width - 8)"),
    ],
    "protocols/mediated/trainers/lean_round.py": [
        *(
            (
                f"the {name} get no pad",
                f"{name}=Modular.random(stream",
                f"{name}=Modular.random({NOUGHTS}",
            )
            for name in ("margins", "slopes", "cross", "residuals", "product")
        ),
        ("columns get no mask", "random_cells(stream, span", f"random_cells({NOUGHTS}, span"),
        ("pads serve every round", "Stream(seed, number)", "Stream(seed, 1)"),
        (
            "the first pads are the columns' masks",
            "Stream(seed, number)",
            "Stream(seed, number - 1)",
        ),
        (
            "weights get no mask",
            "return masks[0], masks[1]",
            "return masks[0] - masks[0], masks[1]",
        ),
        (
            "residuals get no mask",
            "return masks[0], masks[1]",
            "return masks[0], masks[1] - masks[1]",
        ),
        ("both get one mask", "return masks[0], masks[1]", "return masks[0], masks[0]"),
        ("those masks are the order", "Stream(shuffling.key, 1)", "Stream(shuffling.key)"),
        ("those masks are fixed", "Stream(shuffling.key, 1)", "Stream(bytes(32), 1)"),
        ("the targets' shuffle is fixed", "Shuffle(fresh_key())", "Shuffle(bytes(32))"),
        ("the modulus is too small", "3 * WEIGHT_SLACK * sizes.rows", "sizes.rows"),
    ],
    "protocols/mediated/seeds.py": [
        ("a seed is fixed", "seed := fresh_key()", "seed := bytes(32)"),
        ("a seed's signature is not checked", "me.context.credentials.verify(", "("),
        ("it leaves out the run", "[me.run, sent]", "[sent]"),
        ("it leaves out the seed", "[me.run, sent]", "[me.run]"),
    ],
    "protocols/mediated/prediction.py": [
        ("scores are not rounded", "MARGIN_BITS, settings.score_step or 0", "MARGIN_BITS"),
    ],
    "protocols/scores.py": [
        ("a fine step counts as a remedy", "< COARSE_STEP", "== 0"),
        ("exact scores get no warning", "encoding.categorical(table)[:1]", "[]"),
    ],
    "protocols/exposure.py": [
        ("no table can be searched", "= 128, 16", "= 0, 0"),
        ("a lone column is not exposed", "count <= settings.targets", "False"),
        ("few records are not exposed", "SCORE_SPAN = 8", "SCORE_SPAN = 0"),
        (
            "exact scores of categories expose none",
            "if EXACT.holds(job) and len(",
            "if False and len(",
        ),
    ],
    "protocols/mediated/samplers/two_stage.py": [
        ("the pilot's margins are not rounded", "_BITS, step)", "_BITS)")
    ],
    "protocols/mediated/trainers/noisy_gram.py": [
        (
            "mirrored noise differs",
            "noise[j, i] = discrete_gaussian(variance)",
            "discrete_gaussian(variance); noise[j, i] = discrete_gaussian(variance)",
        ),
        (
            "the noise is too small",
            "2 * FEATURE_BITS\n    return gram_v",
            "FEATURE_BITS\n    return gram_v",
        ),
    ],
    "protocols/mediated/resume.py": [
        ("a fingerprint can be guessed", "me.context.credentials.sign(", "("),
        ("a checkpoint outlives the data", "[me.job, digests]", "[me.job]"),
        ("a checkpoint outlives the settings", "[me.job, digests]", "[digests]"),
    ],
    "protocols/mediated/trainers/__init__.py": [
        ("--min-support is ignored", "else me.settings.min_support", "else 0"),
        ("private columns depend on the data", "0 if data.public else ", ""),
    ],
    "protocols/mediated/fits.py": [
        ("a thin class gets no warning", "drawn < settings.min_support", "False"),
        ("a rare class gets no warning", "whole < RARE * len(data.table)", "False"),
    ],
    "mpc/keys.py": [
        ("no signature is checked", "        credentials.verify(", "        ("),
        ("signatures leave out the job", "[agreed, run, point", "[run, point"),
        ("signatures leave out the run", "[agreed, run, point", "[agreed, point"),
        ("signatures leave out the point", "run, point, public]", "run, public]"),
        ("signatures leave out the key", "run, point, public]", "run, point]"),
        ("a nonce is fixed", "Nonce(fresh_nonce())", "Nonce(bytes(16))"),
        ("the partners' pads are fixed", "agreed_key(private, came[name].point)", "bytes(32)"),
    ],
    "mpc/pair.py": [
        ("transfers have no pads", "if self.covered:", "if False:"),
        ("a request for seeds is fixed", "ask(Stream(fresh_key()))", "ask(Stream(bytes(32)))"),
        ("a reply is fixed", "asked, Stream(fresh_key())", "asked, Stream(bytes(32))"),
        ("an entry is not shared", "return self._coins.words", "return 0 * self._coins.words"),
        ("its shares are fixed", "count(), Stream(fresh_key())", "count(), Stream(bytes(32))"),
        ("a use has the last one's pads", "next(self._uses)", "0"),
    ],
    "mpc/holders.py": [
        ("shares move with no pad", ".words(words.size)", ".words(words.size) * np.uint64(0)"),
    ],
    "mpc/session.py": [
        ("parts of a sum get no pads", "in self.keys.pads.items():", "in ():"),
        ("an opening is not in the ledger", "self.disclose(to, leak)", "pass"),
        ("a sum is not in the ledger", "self.disclose(self.hub, leak)", "pass"),
    ],
    "mpc/arithmetic.py": [
        ("a truncation is biased", "lambda: share - one)", "lambda: share)"),
        ("blurring is biased", "(words - one >> shift)", "(words >> shift)"),
    ],
    "mpc/bins.py": [
        ("an empty bin gives a real row", "(bins.total, bins.size - 1)", "(bins.total, 0)"),
        ("small draws get no spare bins", "1.3, 45", "1.3, 0"),
    ],
    "mpc/gather.py": [("padding is a real row", "np.where(wanted[:, None] < 0, 0, x)", "x")],
    "mpc/intersection.py": [
        ("tags go in the order of their bins", "tags[np.argsort(tags[:, 0])].T", "tags.T"),
        ("tags are short", "FALSE_MATCH_BITS = 40", "FALSE_MATCH_BITS = 0"),
        ("the hub matches without the others", "joined ^= values", "pass"),
        (
            "a store's free cells are fixed",
            "values, Stream(fresh_key())",
            "values, Stream(bytes(32))",
        ),
        ("all the hub's digests are told", "digests[flags]", "digests"),
    ],
    "mpc/batched_prf.py": [
        ("the hash functions are fixed", "seed = fresh_key()", "seed = bytes(32)"),
        ("the partner's secret is fixed", "Stream(fresh_key())", "Stream(bytes(32))"),
        ("a code needs no secret", "& secret ^", "& 0 ^"),
        ("codes have no cipher", ", covered=True", ""),
    ],
    "mpc/listing.py": [
        ("entries have no pads", "in session.keys.pads.items()", "in ()"),
        ("IDs share a pad", "entries.digests, keys", "0 * entries.digests, keys"),
        ("entries have no masks", "words[:, PLACING_WORDS :", "0 * words[:, PLACING_WORDS :"),
    ],
    "crypto/oprf.py": [("the key is fixed", "= fresh_key()", "= bytes(32)")],
    "protocols/sealed/lookup.py": [
        ("rows keep their order", "Stream(fresh_key()).permutation(", "np.arange("),
        ("the order is fixed", "Stream(fresh_key())", "Stream(bytes(32))"),
        ("IDs are matched more loosely than in training", ", part.id_strictness", ""),
    ],
    "protocols/sealed/serving.py": [
        ("a service matches IDs more loosely", ", part.id_strictness", ""),
    ],
    "service/partner.py": [
        ("there is no cap", "if not self.usage.admits(", "if None is self.usage.admits("),
        ("old keys are kept", " if now - x.named_at < SILENCE", ""),
    ],
    "service/usage.py": [("a restart begins the day again", "if self._path.exists()", "if False")],
    "service/sources.py": [
        ("a service skips the approval", "member.check_own(approved, scores, table, part)", "pass"),
        ("a wild row reaches the table", "check_rows(job.settings, part.fits, table)", "pass"),
    ],
    "service/app.py": [
        ("any token will do", " and valid)", ")"),
        (
            "health tells all",
            'return _json({"status": body["status"]}, status)',
            "return _json(body)",
        ),
    ],
    "service/openapi.py": [("names are markup", "autoescape=True", "autoescape=False")],
    "jobs/review.py": [
        ("chance will do", "or value > needed", "or True"),
        ("a worse model goes live", "if not ours - theirs >", "if not -1 >"),
        ("a flattered model stays", "flattery = 2 *", "flattery = 0 *"),
    ],
    "crypto/key_value.py": [
        ("free cells are zero", "store = coins.words(", "store = 0 * coins.words("),
    ],
    "crypto/lattice/scheme.py": [
        ("ciphertexts have no noise", "b[0] += ring.noise", "b[0] += 0 * ring.noise"),
        ("ciphertexts share their a", "Stream(seed, number)", "Stream(seed)"),
        ("encryption is not fresh", "seed = fresh_key()", "seed = bytes(32)"),
        (
            "ciphertexts share their noise",
            "cells[x], windows, fresh_key()",
            "cells[x], windows, bytes(32)",
        ),
        ("the secret is fixed", "ternary(Stream(fresh_key())", "ternary(Stream(bytes(32))"),
        ("a reply gets no fresh zero", "total = public *", "total = 0 * public *"),
        ("its a gets no noise", "a[0] += ring.noise", "a[0] += 0 * ring.noise"),
        ("it gets no flood", "+= _flood(", "+= 0 * _flood("),
        ("the flood is short", "FLOOD_BITS = 141", "FLOOD_BITS = 139"),
        ("its values get no masks", "masks := coins.words", "masks := 0 * coins.words"),
        (
            "replies are not fresh",
            "self._zero, windows, fresh_key()",
            "self._zero, windows, bytes(32)",
        ),
        ("a key forgets its noise", "self._noise += windows", "self._noise = windows"),
    ],
    "crypto/lattice/windows.py": [
        ("loud multipliers go whole", "whole.noise > LOUDEST_REPLY and", "False and"),
        ("only one coefficient's noise counts", "return entries * ", "return "),
    ],
    "crypto/products/adapter.py": [
        ("masks have 64 bits", "fresh_integers(bits - 2,", "fresh_integers(64,"),
        ("masks have no slack", "STATISTICAL_BITS + 3", "3"),
        ("spare slots get no mask", " + -self.shape.rows % self.slots", ""),
    ],
    "crypto/transfer/lookups.py": [
        ("pieces share their tweaks", "first, depth = rows.start * len(keys)", "first, depth = 0"),
        (
            "entries share their tweaks",
            "keys.of_entries(sums[: self.size], places,",
            "keys.of_entries(sums[: self.size], 0 * places,",
        ),
        ("a flag is not shared", "& np.uint64(1)", "& np.uint64(0)"),
    ],
    "protocols/sealed/agreement.py": [
        ("R is fixed", "fresh_key() if", "bytes(32) if"),
        ("a seed fixes a real draw", "me.job.draw_seed", "me.settings.seed"),
        ("parties draw alike", 'f"draw/{me.name}"', '"draw"'),
        ("a checkpoint outlives the data", "[me.job, await to_thread(table.digest)]", "[me.job]"),
        ("a checkpoint outlives the settings", "[me.job, await", "[await"),
        ("a party resumes alone", "if len({fit.name", "if False and len({fit.name"),
    ],
    "protocols/sealed/prepare.py": [
        ("--min-support is ignored", "data.supported(least)", "data.encoding"),
        (
            "a draw follows the file's order",
            "stream.permutation(len(levels))",
            "np.arange(len(levels))",
        ),
        ("probabilities have no floor", "(scores, floors,", "(scores, floors / 1e3,"),
        ("a bold start is not shrunk", "shrink = max(1,", "shrink = min(1,"),
    ],
    "protocols/sealed/ranges.py": [
        ("a long row has the common floor", "np.maximum(*squares) / SPREAD", "0 * lengths")
    ],
    "protocols/sealed/objective.py": [
        ("nothing is rotated", "q * np.sign(r.diagonal())", "np.eye(size)"),
        ("the rotation is not uniform", " * np.sign(r.diagonal())", ""),
    ],
    "stores/linear.py": [("the model is kept exactly", "SHARE_BITS = 18", "SHARE_BITS = 20")],
    "protocols/sealed/release.py": [
        ("too many columns are released", "PEOPLE_A_COLUMN = 20", "PEOPLE_A_COLUMN = 0"),
        ("columns that single out are released", "MOST_LEVERAGE = 0.4", "MOST_LEVERAGE = 9"),
        (
            "one person's rows count as many",
            "count = sizes.rows if people is None else",
            "count = sizes.rows if True else",
        ),
        ("and do not stand out together", "[1])), data.table.people)", "[1])), None)"),
        ("the label party has no veto", "FEWEST_MISFITS = 2, 3", "FEWEST_MISFITS = 0, 0"),
        ("a thin draw is released", "needed * width", "0"),
    ],
    "protocols/sealed/figures.py": [("the figures are exact", "= 2.0**-10", "= 2.0**-24")],
    "protocols/sealed/held_out.py": [
        ("few people are tested", "FEWEST_OF_A_CLASS = 100, 10", "FEWEST_OF_A_CLASS = 0, 10"),
        ("a rare class is tested", "FEWEST_OF_A_CLASS = 100, 10", "FEWEST_OF_A_CLASS = 100, 0"),
        ("one heavy weight is tested", ">= FEWEST_PEOPLE / 2", ">= 0"),
        ("an extreme label is tested", "MOST_OF_A_SUM = 0.2", "MOST_OF_A_SUM = 1"),
        ("single positives are plotted", "clip(min=2 * self.person)", "clip(min=0)"),
        ("hits show their weights", "constant_values=self.person", "constant_values=0"),
        ("a rare class is in the losses", "columns[self.weights == 0] = 0", "pass"),
    ],
    "protocols/sealed/judging.py": [
        ("the plots have small groups", "PEOPLE_A_RUN = 100", "PEOPLE_A_RUN = 10"),
        ("the spreads are exact", "VARIANCE_STEP = 2.0**-2", "VARIANCE_STEP = 2.0**-20"),
        (
            "the plots' sums are exact",
            "await session.round(await session.multiply(sums, factors))",
            "await session.multiply(sums, factors)",
        ),
        ("few people's losses are opened", "        if self.has_enough:", "        if True:"),
        ("a rare class's loss is opened", "1.0 * shown", "1.0 + 0 * shown"),
    ],
    "mpc/tally.py": [("the trees' roots are fixed", "Stream(fresh_key())", "Stream(bytes(32))")],
    "protocols/sealed/descent.py": [
        ("any point is tried", "point / max(1,", "point / min(1, 1 +"),
        ("flat directions are not probed", "0.02, 6, 8", "0.02, 0, 8"),
        ("the bound stops no fit", "        if walk.at_the_bound:", "        if False:"),
        (
            "the bound stops no pass",
            "(optimiser.converged or walk.at_the_bound)",
            "optimiser.converged",
        ),
        ("passes trust extreme values", "optimiser.converged &= probing", "probing"),
        (
            "extreme values are trusted",
            "settings.tol, prepared.flattest)",
            "settings.tol, math.inf)",
        ),
    ],
    "protocols/sealed/prediction.py": [
        ("scores are not rounded", "settings.score_step or ", ""),
        (
            "a part is rounded at random",
            "session.round(z, -exponent)",
            "session.truncate(z, -exponent)",
        ),
        ("a long test row is not shrunk", "np.maximum(lengths / LONGEST_ROW, 1)", "1"),
        (
            "a long new row is shrunk",
            "np.concatenate(lengths) <=",
            "0 * np.concatenate(lengths) <=",
        ),
    ],
    "protocols/sealed/passes.py": [
        ("a pass's gradient is exact", "BLURRED_BITS = 4", "BLURRED_BITS = 0"),
    ],
    "protocols/sealed/weights.py": [
        ("weights round down", "np.arange(most + 1)) + dithers)", "np.arange(most + 1)))")
    ],
    "models/optimisers.py": [
        ("rounding is never unlearned", "self._pairs.clear()", "return"),
        ("extreme columns are trusted", "left + self._hidden(self.bulk)", "left"),
        (
            "an overfitted coreset is trusted",
            "self.objective > OVERFITTED * self._promised",
            "False",
        ),
        (
            "a fresh fit is kept at once",
            "loss + self._penalty(self.point) < self.objective",
            "True",
        ),
        ("noise is taken for an overshoot", "self._reach <= STALLED", "False"),
        ("overshot coefficients are trusted", "overshot < allowed * objective", "True"),
    ],
    "models/row_weights.py": [("light rows get no warning", "< SEVERAL_ROWS", ">= 0")],
    "jobs/advice.py": [("a worse model gets no warning", "    if not worse:", "    if True:")],
    "protocols/sealed/fits.py": [
        (
            "bounds are not checked",
            "await to_thread(prepare.check_bounds, prepared, ranges, me.place)",
            "pass",
        ),
        ("fits share a rotation", "secrets.rotation_key = fresh_key()", "pass"),
        ("R outlives the release", "me.context.checkpoint.discard()", "pass"),
    ],
    "protocols/sealed/workflow.py": [
        ("a short key is found late", "key.traffic(Shape(", "(Shape("),
    ],
    "protocols/skeleton.py": [
        ("any rows are scored together", "await count_rows(me, len(", "(me, len("),
    ],
    "crypto/transfer/base.py": [
        ("the asker gets every seed", "points[place] = multiply", "multiply"),
        ("the hub may stand between two partners", " + shared + binding", " + shared"),
        ("it forgoes the first", "coins.words(GROUPS) % GROUP_SIZE", "0 * coins.words(GROUPS)"),
    ],
    "crypto/transfer/extension.py": [
        ("choices go uncovered", "cipher.update_into(zeros, room", "(cipher, zeros, room")
    ],
    "crypto/transfer/pads.py": [
        ("uses share their tweaks", " + np.uint64(use << _COUNTER_BITS)", ""),
        ("places share their tweaks", " ^ places.ravel()", ""),
        ("a pad can be inverted", "outer[..., 0], inner[:, 0]", "outer[..., 0], 0 * inner[:, 0]"),
        (
            "a pad's blocks repeat",
            "counters = np.arange(blocks,",
            "counters = 0 * np.arange(blocks,",
        ),
        ("directions share a permutation", " + transcript", ""),
    ],
    "runtime/ledger.py": [("the ledger hides a missing cipher", "not all(protected)", "False")],
    "crypto/residues.py": [
        ("masks have 8 bits", "secrets.randbelow(self.plaintext_modulus)", "secrets.randbits(8)"),
        (
            "plaintexts share a mask",
            "[self.random_mask() for _ in range(count)]",
            "[self.random_mask()] * count",
        ),
        (
            "a mask is not rerandomised",
            "Residues(flat, layout, trace), unmask",
            "Residues(flat, layout, Trace.NONE), unmask",
        ),
        (
            "a mask gets short noise",
            "Residues(flat, layout, trace), unmask",
            "Residues(flat, layout, Trace.ORIGIN), unmask",
        ),
        ("a sum is not rerandomised", "right.trace, Trace.ORIGIN)", "right.trace)"),
        (
            "a sum forgets its parts' history",
            "max(left.trace, right.trace, Trace.ORIGIN)",
            "Trace.ORIGIN",
        ),
        ("weights count as a sum", "max(encrypted.trace, Trace.WEIGHTS)", "Trace.ORIGIN"),
        ("a product gets short noise", "layout, Trace.MULTIPLIERS)", "layout, Trace.ORIGIN)"),
        (
            "what is passed on is not rerandomised",
            "Residues(flat, layout, Trace.ORIGIN)",
            "Residues(flat, layout, Trace.NONE)",
        ),
        ("nothing is rerandomised", "encrypted.trace != Trace.NONE", "False"),
        ("encryption has no noise", "os.urandom(count * width)", "bytes(count * width)"),
        ("noise has 8 bits", "-(-(self.noise_bits + more_bits) // 8)", "1 + more_bits // 8"),
        ("flooding has no slack", "GROWTH_BITS + STATISTICAL_BITS)", "GROWTH_BITS)"),
        ("flooding allows for no growth", "GROWTH_BITS + STATISTICAL_BITS)", "STATISTICAL_BITS)"),
        ("a concealed value is not flooded", "with(self.flooding_noise,", "with(self.fresh_noise,"),
        ("full noise is fixed", "1 + secrets.randbelow(self.n - 1)", "1"),
    ],
    "crypto/paillier.py": [
        (
            "the key's owner adds no noise",
            "self.public.random_exponents(count),",
            "0 * self.public.random_exponents(count),",
        ),
        ("noise has a short exponent", "self.n.bit_length() // 2", "64"),
        ("h is fixed", "(1 + secrets.randbelow(key.n - 1))", "2"),
    ],
    "crypto/textbook.py": [
        ("`phe` adds no noise", "raw_encrypt(0)", "raw_encrypt(0, 1)"),
        ("`phe` floods with short noise", "def flooding_noise", "def unused"),
    ],
    "crypto/okamoto_uchiyama.py": [
        ("masks have no slack", "self.capacity_bits + STATISTICAL_BITS)", "self.capacity_bits)"),
        ("primes are short", "SHORTEST_PRIME if self.security_bits else 0", "0"),
        ("noise has a short exponent", "2 * prime_bits + STATISTICAL_BITS", "64"),
    ],
    "crypto/bfv.py": [
        ("the secret key is published", '"save_secret_key": False', '"save_secret_key": True'),
        ("spare slots get no mask", "_filled(slots, ", "_filled(slots[: span(block)], "),
        (
            "spare slots hold copies",
            "*[0] * (DEGREE - len(values))",
            "*np.resize(_centred(values, prime), DEGREE - len(values)).tolist()",
        ),
        ("masks have 8 bits", "secrets.randbelow(prime)", "secrets.randbits(8)"),
        ("nothing is rerandomised", "not encrypted.fresh", "False"),
    ],
    "crypto/masking.py": [
        (
            "parties share no pads",
            "for key, later in self._pairs:",
            "for key, later in self._pairs[-1:]:",
        ),
        ("pads repeat", "next(self._nonces)", "0"),
        ("the mask is fixed", "key, layout = fresh_key(),", "key, layout = bytes(32),"),
        ("a total is not padded anew", "if encrypted.summed:", "if False:"),
    ],
    "crypto/blinding.py": [
        ("IDs may hash to the twist", "gmpy2.jacobi(u * (u * (u + _A) + 1), _P) == 1", "True")
    ],
    "crypto/randomness.py": [
        ("fresh keys are fixed", "os.urandom(KEY_BYTES)", "bytes(KEY_BYTES)"),
        ("fresh words are fixed", "os.urandom(8 *", "bytes(8 *"),
        ("fresh integers are fixed", "os.urandom(count * length)", "bytes(count * length)"),
        ("roles share a seed's stream", "{seed}/{purpose}", "{seed}"),
    ],
    "crypto/signatures.py": [("signatures have no context", 'b"secure-vfl/signature/"', 'b""')],
    "crypto/privacy.py": [
        (
            "the budget is overspent",
            "-(-(squared_norm**2) * bottom // top)",
            "squared_norm**2 * bottom // top // 2",
        )
    ],
    "crypto/scheme.py": [
        (
            "a secret key prints itself",
            'f"<{type(self).__name__}: redacted>"',
            "str([vars(self), getattr(self, '_primes', 0)])",
        )
    ],
    "net/messages.py": [
        (
            "a message prints its fields",
            'f"<{type(self).__name__}>"',
            "str(msgspec.structs.astuple(self))",
        )
    ],
    "net/certificates.py": [
        ("TLS 1.2 is allowed", "TLSVersion.TLSv1_3", "TLSVersion.TLSv1_2"),
        ("any client is let in", "= ssl.CERT_REQUIRED", "= ssl.CERT_OPTIONAL"),
        (
            "any server is trusted",
            "= ssl.CERT_REQUIRED",
            "= ssl.CERT_REQUIRED if server else ssl.CERT_NONE",
        ),
        ("a certificate can vouch for others", "ca=False", "ca=True"),
    ],
    "runtime/networked.py": [
        ("certificates are not compared", "= federation.certified", "= None"),
        ("tasks are not compared", 'serve)"] = task', 'serve)"] = None'),
        ("rosters are not compared", " | msgspec.to_builtins(federation.roster)", ""),
    ],
    "net/links.py": [
        ("any number of messages may wait", "len(self) < MOST_AHEAD and ", ""),
        ("any size of messages may wait", " and sum(self._sizes) + size <= BYTES_AHEAD", ""),
    ],
    "net/connecting.py": [
        ("a role may connect twice", "if door.stopped or role in expected:", "if True:"),
        ("a role that is done may die unseen", "until_done=not serving", "until_done=True"),
        ("a party's error is passed on", "serving and isinstance(failure, harmless)", "True"),
        ("a listening party's error is passed on", "if site.has_data", "if False"),
    ],
    "stores/folders.py": [
        ("private keys are readable", "if path.name == KEY]", "if False]"),
        (
            "a party trusts any listed role as its server",
            "federation.roster.peers(role.name)",
            "members",
        ),
    ],
    "stores/record.py": [
        ("the job's digest leaves out certificates", "roster, certificates]", "roster]"),
        ("the job's digest leaves out settings", "[settings, roster,", "[roster,"),
        (
            "a record holds the whole summary",
            "for key in _FROM_THE_SUMMARY if",
            "for key in result if",
        ),
    ],
    "tables/features/encoders.py": [
        ("rare numbers are kept", "counts.sum() - counts.max() >= least", "True"),
        ("rare levels are kept", "min(counts[level], counts[self.common]) < least", "False"),
        ("a rare common level is kept", "min(counts[level], counts[self.common])", "counts[level]"),
        ("private values are not clipped", "if self.clipped else values", "if False else values"),
    ],
    "tables/features/encoding.py": [
        ("sibling flags are kept", "if encoder.column not in gone", "if True"),
        ("strange levels get no warning", "or 1)) > MOST_UNSEEN", "or 1)) > 1"),
        ("one person's rows support flags", "marks, least, sample.people", "marks, least"),
        ("one person's rows are support", "column], least, sample.people)", "column], least)"),
    ],
    "tables/formats/stamps.py": [
        ("a file may change in use", "if not same:", "if False:"),
        ("only a file's time shows a change", "start + file.read()", 'b""'),
    ],
    "tables/features/drift.py": [("a renamed level gets no flag", " or renamed:", ":")],
    "tables/features/schema.py": [
        ("a private model keeps a style", "style=style)", "style=own_style)")
    ],
    "protocols/results.py": [
        ("a private job keeps a plain model", " and not settings.private", "")
    ],
    "protocols/split.py": [("a person is in both parts", "if people is not None", "if False")],
    "stores/names.py": [
        ("a stored name may be an output", "if any(fnmatchcase(", "if False and any(fnmatchcase("),
        ("a renamed key may be an output", ".startswith(_OPENINGS)", " is None"),
    ],
    "jobs/member_training.py": [
        ("training skips the approval's columns", "member.check_own(approved,", "(approved,"),
    ],
    "jobs/member_scoring.py": [("scoring skips them", "member.check_own(approved,", "(approved,")],
    "jobs/member.py": [
        (
            "an edited federation file is not checked",
            "check(settings := federation.settings)",
            "settings = federation.settings",
        ),
        ("a model serves another program", ", own.program) for", ") for"),
        ("a prediction may claim privacy", "training or federation.settings.private", "training"),
    ],
    "api/groups.py": [("a label may be out of range", "not np.isfinite(values).all()", "False")],
    "jobs/party_files.py": [
        ("a stranger may be scored", 'require_choice("party", name, parts)', "pass"),
    ],
    "jobs/party_options.py": [("an option may name a stranger", 'require_choice("party",', "(")],
    "tables/formats/parquet_folders.py": [
        ("deleted rows are read", "    _refuse_logged_tables(path, files)\n", "")
    ],
    "tables/columns/reader.py": [
        ("a private job finds codes", " or self.reading.strict or", " or")
    ],
    "jobs/trial.py": [("trainings save at once", "with locked(out):", "if out:")],
    "options.py": [("any choice passes", "if option.choices:", "if False:")],
    "protocols/sealed/standard_errors.py": [
        ("the Hessian is not rotated", "rotation_from, fresh_key(),", "np.eye,"),
        ("every Hessian has the same rotation", "fresh_key(),", "bytes(32),"),
        (
            "an owner gets every covariance",
            "wanted(fit.encoding, width)",
            "np.ones((width, width))",
        ),
    ],
    "registry.py": [
        ("a plug-in's error shows its text", "= type(error).__name__,", "= repr(error),"),
        ("a plug-in may replace one of ours", " if x.name not in own}", "}"),
    ],
    "stores/checkpoint.py": [
        ("fits share a checkpoint", "if name == MAIN_FIT:", "if True:"),
    ],
    "tables/features/target.py": [
        ("a private label is not clipped", "if self.clipped else", "if False else")
    ],
    "files.py": [
        ("private files are readable", "0o600 if path in private", "0o666 if path in private"),
    ],
    "stores/predictions.py": [("text may run as a formula", "if formula and", "if False and")],
    "lab/report/templates.py": [("text may run as markup", "autoescape=True", "autoescape=False")],
    "cli/terminal.py": [("text may steer the terminal", "if c.isprintable()", "if True")],
    "agreed/job.py": [("a seed fixes a real draw", "None if self.networked else ", "")],
    "agreed/roster.py": [
        ("any program may be named", 'require_choice("program",', "("),
        (
            "the key holder may have an ally",
            "not (allies := self.allies(self.program.key_maker))",
            "[allies := []]",
        ),
    ],
    "agreed/settings.py": [
        ("a short key needs no flag", "short and self.insecure_short_key", "short"),
        ("a private job needs no schema", "self.schema is not None,", "True,"),
    ],
}

"""The C back end: prepares constants and buffers for a kernel."""

from types import ModuleType

import numpy as np

from secure_vfl.crypto.bigint.ring import Elements, Flat, Indices, Modulus

# These mirror montgomery.h.
RADIX, LIMB_STEP, LINE_WORDS, MAX_LIMBS = 52, 10, 8, 240
HEADROOM_BITS = 8
SHORT_RUN = 64


def _limb_count(modulus: Modulus) -> int:
    return -(-(modulus.root.bit_length() + HEADROOM_BITS) // (RADIX * LIMB_STEP)) * LIMB_STEP


def fits_kernel(modulus: Modulus) -> bool:
    return _limb_count(modulus) * (1 + modulus.squared) <= MAX_LIMBS


class KernelRing:
    def __init__(self, modulus: Modulus, kernel: ModuleType) -> None:
        self.modulus = modulus
        self._kernel = kernel
        root, limbs, digits = int(modulus.root), _limb_count(modulus), 1 + modulus.squared
        self._stride = -(-digits * limbs // LINE_WORDS) * LINE_WORDS
        self.element_bytes = 8 * self._stride

        def digit_form(number: int) -> int:  # (a, b) with a - bN = number, side by side
            high, low = divmod(number, root)
            return low | (-high % root) << RADIX * limbs

        r = 1 << RADIX * limbs
        words = [digits, limbs, -pow(root, -1, 1 << RADIX) % (1 << RADIX)]
        one, r_cubed = (digit_form(pow(r, k, int(modulus.value))) for k in (1, 3))
        for number in (root, int(modulus.value), one, r_cubed):
            words += [(number >> RADIX * i) % (1 << RADIX) for i in range(self._stride)]
        self._description = np.array(words, np.uint64)

    def _run(self, name: str, count: int, *inputs: object) -> Elements:
        # Elements start on a cache line, so that no vector load straddles two.
        spare = np.empty(count * self._stride + LINE_WORDS, np.uint64)
        start = -spare.ctypes.data % 64 // 8
        out = spare[start : start + count * self._stride].reshape(count, self._stride)
        buffers = [np.ascontiguousarray(x) if isinstance(x, np.ndarray) else x for x in inputs]
        getattr(self._kernel, name)(self._description, out, *buffers)
        return out

    def load(self, flat: Flat) -> Elements:
        return self._run("load", len(flat), flat, flat.shape[1])

    def store(self, elements: Elements) -> Flat:
        out = np.empty((len(elements), self.modulus.width), np.uint8)
        self._kernel.store(self._description, out, np.ascontiguousarray(elements), out.shape[1])
        return out

    def multiply(self, left: Elements, right: Elements) -> Elements:
        return self._run("multiply", len(left), left, right)

    def products(self, pool: Elements, indices: Indices, offsets: Indices) -> Elements:
        longest = max(SHORT_RUN, len(indices) // SHORT_RUN)
        if np.diff(offsets).max(initial=0) > longest:
            # One long product would keep a single lane busy: do it in pieces.
            cuts = np.union1d(offsets, np.arange(0, len(indices), longest))
            pool = self._run("products", len(cuts) - 1, pool, indices, cuts)
            indices, offsets = np.arange(len(pool)), np.searchsorted(cuts, offsets)
        return self._run("products", len(offsets) - 1, pool, indices, offsets)

    def power(self, bases: Elements, exponents: Flat) -> Elements:
        return self._run("power", len(bases), bases, exponents, exponents.shape[1])

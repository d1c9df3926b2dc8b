"""Random primes from the operating system's generator."""

import secrets

import gmpy2

MILLER_RABIN_ROUNDS = 40


def random_prime(bits: int) -> int:
    """A uniform prime ≡ 3 mod 4. Its top two bits are set, so products have their full length."""
    while True:
        candidate = secrets.randbits(bits) | 3 << bits - 2 | 3
        if gmpy2.is_prime(candidate, MILLER_RABIN_ROUNDS):
            return candidate

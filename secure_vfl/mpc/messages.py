"""All that a session sends. Each receiver works out a message's length from public numbers."""

from secure_vfl.net.messages import Encrypted, Message
from secure_vfl.net.nonces import Nonce


class OwnKeys(Message, frozen=True):
    point: bytes
    """For the keys that two partners share."""
    public: bytes
    """Its key for products. Empty in a session that makes none."""
    signature: bytes


class BaseTransfers(Encrypted, frozen=True):
    """Points of Curve25519."""


class Choices(Encrypted, frozen=True):
    """A chooser's bits, each under streams of which the sender lacks some."""


class Offers(Encrypted, frozen=True):
    """What a sender offers for each choice, under pads of which the chooser has one."""


class EncryptedShare(Encrypted, frozen=True):
    """Under its sender's key."""


class MaskedProduct(Encrypted, frozen=True):
    """Under its receiver's key."""


class Shares(Encrypted, frozen=True):
    """Integers modulo 2⁶⁴."""


class Store(Encrypted, frozen=True):
    """A partner's IDs, as keys to values that look random."""


class Codes(Encrypted, frozen=True):
    """The code of the hub's ID in each bin, under streams of which the partner has half."""


class Tags(Encrypted, frozen=True):
    """Sorted hashes: of the partner's IDs under the bins' keys, or of the common IDs."""


PRODUCTS = EncryptedShare, MaskedProduct
EVERY_KIND = Nonce, OwnKeys, BaseTransfers, Choices, Offers, *PRODUCTS, Shares, Store, Codes, Tags

"""All that a scheme in another package needs: the interface, and the conformance kit."""

from secure_vfl.crypto.conformance import check_scheme
from secure_vfl.crypto.products.contract import (
    ProductKey,
    ProductScheme,
    ProductSecret,
    Shape,
    Traffic,
)
from secure_vfl.crypto.scheme import (
    Integers,
    Layout,
    LinearKey,
    PublicKey,
    Scheme,
    SecretKey,
    Size,
    check_range,
)

__all__ = ["Integers", "Layout", "LinearKey", "PublicKey", "Scheme", "SecretKey", "Size"]
__all__ += ["ProductKey", "ProductScheme", "ProductSecret", "Shape", "Traffic"]
__all__ += ["check_range", "check_scheme"]

"""Each role's self-signed Ed25519 certificate, and TLS 1.3 that trusts only listed ones."""

import ssl
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import NamedTuple

from cryptography import x509
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.x509.oid import NameOID

LIFETIME, KEY_FILE = timedelta(days=3650), "private.key"
_PEM = serialization.Encoding.PEM


class Certificate(NamedTuple):
    role: str
    operator: str
    key: Ed25519PublicKey
    der: bytes
    fingerprint: str
    starts: datetime
    expires: datetime

    @property
    def pem(self) -> str:
        return ssl.DER_cert_to_PEM_cert(self.der)


def parse_certificate(pem: str) -> Certificate:
    """Raises `ValueError` unless it is one of ours."""
    found = x509.load_pem_x509_certificate(pem.encode())
    names = NameOID.COMMON_NAME, NameOID.ORGANIZATION_NAME
    (role,), (operator,) = (found.subject.get_attributes_for_oid(name) for name in names)
    if not isinstance(key := found.public_key(), Ed25519PublicKey):
        raise ValueError("not an Ed25519 key")
    der, fingerprint = found.public_bytes(serialization.Encoding.DER), found.fingerprint(SHA256())
    subject = str(role.value), str(operator.value)
    validity = found.not_valid_before_utc, found.not_valid_after_utc
    return Certificate(*subject, key, der, fingerprint.hex(" ", 4), *validity)


def make_identity(role: str, operator: str) -> tuple[bytes, str]:
    """A private key and its certificate, both in PEM. It can vouch for no other certificate."""
    key, now = Ed25519PrivateKey.generate(), datetime.now(UTC)
    parts = {NameOID.COMMON_NAME: role, NameOID.ORGANIZATION_NAME: operator}
    name = x509.Name([x509.NameAttribute(oid, value) for oid, value in parts.items()])
    builder = x509.CertificateBuilder(
        name,
        name,
        key.public_key(),
        x509.random_serial_number(),
        now - timedelta(1),
        now + LIFETIME,
    )
    builder = builder.add_extension(
        x509.BasicConstraints(ca=False, path_length=None), critical=True
    )
    private = key.private_bytes(
        _PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    return private, builder.sign(key, None).public_bytes(_PEM).decode()


def parse_key(pem: bytes) -> Ed25519PrivateKey:
    if not isinstance(key := serialization.load_pem_private_key(pem, None), Ed25519PrivateKey):
        raise ValueError("not an Ed25519 key")
    return key


def tls_context(
    server: bool, certificate: Path, key: Path, peers: Iterable[Certificate]
) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER if server else ssl.PROTOCOL_TLS_CLIENT)
    context.minimum_version = ssl.TLSVersion.TLSv1_3
    context.check_hostname = False  # The certificate itself is pinned, whatever the address.
    context.verify_mode = ssl.CERT_REQUIRED
    context.load_verify_locations(cadata=b"".join(peer.der for peer in peers))
    context.load_cert_chain(certificate, key)
    return context

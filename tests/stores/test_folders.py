"""What a role checks in its own folder and in its peer's greeting, before any data moves."""

import asyncio
import shutil
from datetime import timedelta
from pathlib import Path

import msgspec
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed448 import Ed448PrivateKey
from federations import EXAMPLE_FILES, flags
from msgspec import structs

from secure_vfl import ProtocolError, SecureVflError
from secure_vfl.net import certificates, frames
from secure_vfl.net.handshake import greet
from secure_vfl.net.wire import Wire
from secure_vfl.runtime.networked import hello_for
from secure_vfl.stores import folders

JOB = [*flags(EXAMPLE_FILES), "--id", "person", "--label", "frequent", "--model", "logistic"]


@pytest.fixture
def federation(cli):
    cli.ok("init", "f", *JOB, "--protocol", "shuffled")
    return folders.open_folder(Path("f/survey")).federation


def rebuilt(federation, **changes):
    return folders.Federation(**structs.asdict(federation) | changes)


def certificate(role, operator=None):
    return certificates.make_identity(role, operator or role)[1]


def test_each_flaw_of_a_federation_file_is_refused(federation, monkeypatch):
    listed, roster = federation.certificates, federation.roster
    with monkeypatch.context() as patch:
        key = certificates.Ed25519PrivateKey.generate()
        patch.setattr(certificates.Ed25519PrivateKey, "generate", lambda: key)
        twins = {role: certificate(role) for role in ("survey", "insurer")}
        patch.setattr(certificates.Ed25519PrivateKey, "generate", Ed448PrivateKey.generate)
        foreign = certificate("survey")
    monkeypatch.setattr(certificates, "LIFETIME", timedelta(hours=-1))
    for changes, complaint in [
        ({"address": "nowhere"}, "not HOST:PORT"),
        ({"roster": structs.replace(roster, label_party="")}, "no party holds the label"),
        ({"settings": structs.replace(federation.settings, align="local")}, "cannot join IDs"),
        ({"certificates": listed | {"survey": listed["insurer"]}}, "disagree about survey"),
        ({"roster": structs.replace(roster, operators={"survey": "x"})}, "not the one in its"),
        ({"certificates": listed | twins}, "two roles share a key"),
        ({"certificates": listed | {"survey": foreign}}, "not a secure-vfl certificate"),
        ({"certificates": listed | {"survey": certificate("survey")}}, "has expired"),
    ]:
        with pytest.raises(SecureVflError, match=complaint):
            rebuilt(federation, **changes)


def test_each_flaw_of_a_folder_is_refused(cli, federation):
    key, role = Path("f/survey/private.key"), Path("f/survey/role.toml")
    assert key.stat().st_mode & 0o777 == 0o600
    assert "already holds a private key" in cli.error("init", "f", *JOB)
    assert "empty or too long" in cli.error("identity", "g/server", "--operator", " ")
    key.chmod(0o640)
    assert "chmod 600" in cli.error("run", "f/survey", "--check")
    key.chmod(0o600)

    shutil.copy("f/survey/survey.crt", "f/survey/other.crt")
    role.write_text((text := role.read_text()).replace('"survey"', '"other"'))
    assert "does not list this certificate" in cli.error("run", "f/survey", "--check")
    role.write_text(text)
    own, pem = certificates.make_identity("survey", "survey")
    key.write_bytes(own)
    assert "missing or damaged" in cli.error("run", "f/survey", "--check")
    Path("f/survey/survey.crt").write_text(pem)
    assert "does not list this certificate" in cli.error("run", "f/survey", "--check")


def test_only_ed25519_keys_are_read_and_a_certificate_vouches_for_no_other():
    form = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
    with pytest.raises(ValueError, match="not an Ed25519 key"):
        certificates.parse_key(
            Ed448PrivateKey.generate().private_bytes(*form, serialization.NoEncryption())
        )
    extensions = x509.load_pem_x509_certificate(certificate("bank").encode()).extensions
    assert not extensions.get_extension_for_class(x509.BasicConstraints).value.ca


def test_a_party_trusts_only_the_servers_certificate(federation):
    counts = [
        folders.open_folder(Path("f") / x).tls.cert_store_stats()["x509"]
        for x in ("survey", "server")
    ]
    assert counts == [1, 4]


class Scripted:
    peer = "survey"

    def __init__(self, reply):
        self._reply = reply

    async def write(self, payload):
        pass

    async def read(self):
        return self._reply


def test_the_greeting_names_whatever_differs(federation):
    def complaint(other):
        reply = other if isinstance(other, bytes) else msgspec.msgpack.encode(other)
        with pytest.raises(ProtocolError) as refusal:
            asyncio.run(greet(Scripted(reply), hello_for(federation, "train")))
        return str(refusal.value)

    def hello(**changes):
        return hello_for(rebuilt(federation, **changes), "train")

    renewed = federation.certificates | {"key-holder": certificate("key-holder")}
    coarse = structs.replace(federation.settings, score_step=0.5)
    relabelled = structs.replace(federation.roster, label_party="insurer")
    assert "disagrees about certificates;" in complaint(hello(certificates=renewed))
    assert "disagrees about score_step;" in complaint(hello(settings=coarse))
    assert "disagrees about label_party;" in complaint(hello(roster=relabelled))
    assert "disagrees about the task" in complaint(hello_for(federation, "predict"))
    for old in (1, 5):
        refusal = complaint(structs.replace(hello(), version=old))
        assert f"speaks protocol version {old}, not 6" in refusal
    assert "sent no greeting" in complaint(b"GET / HTTP/1.1")


def test_a_short_middle_frame_and_an_endless_message_are_refused():
    async def read():
        reader = asyncio.StreamReader()
        reader.feed_data(frames.frame(frames.Kind.PART, b"x"))
        await frames.read_frame(reader.readexactly)

    with pytest.raises(frames.FrameError, match="malformed"):
        asyncio.run(read())
    with pytest.raises(ProtocolError, match="too large to send"):
        asyncio.run(Wire(None, None, "server", 1).write(bytes(frames.MAX_MESSAGE + 1)))

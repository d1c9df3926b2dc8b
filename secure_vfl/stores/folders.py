"""The shared federation file, and the folder from which one role runs."""

import os
import ssl
from collections.abc import Callable, Mapping
from copy import deepcopy
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path

import msgspec

from secure_vfl import migrations
from secure_vfl.agreed.job import Job
from secure_vfl.agreed.roster import Roster, check_role_name
from secure_vfl.agreed.settings import Settings
from secure_vfl.crypto.signatures import Credentials
from secure_vfl.errors import DataError, SettingsError, as_key, require, spelled
from secure_vfl.files import read_document, read_record, typed, upgraded, write_files
from secure_vfl.migrations import Data
from secure_vfl.names import fold
from secure_vfl.net import certificates
from secure_vfl.net.addresses import DEFAULT_ADDRESS, parse_address
from secure_vfl.net.certificates import Certificate
from secure_vfl.stores.names import FEDERATION, KEY, ROLE
from secure_vfl.stores.record import digest_of, job_digest
from secure_vfl.tables.options import Reading
from secure_vfl.typed import Record, stated

_TIME = "%Y-%m-%d %H:%M UTC"


def certificate_from(pem: str, source: object) -> Certificate:
    try:
        certificate = certificates.parse_certificate(pem)
    except ValueError:
        cause = f"{source}: it is not a secure-vfl certificate"
        raise DataError(cause, "use the .crt file that `secure-vfl identity` made") from None
    now = datetime.now(UTC)
    if not certificate.starts <= now <= certificate.expires:
        early = now < certificate.starts
        limit = f"is valid only from {certificate.starts:{_TIME}}" if early else "has expired"
        raise DataError(
            f"the certificate of {certificate.role} {limit}, and this machine's clock says "
            f"{now:{_TIME}}",
            "correct this clock or, if it is right, "
            "make a new identity where the clock is right too",
        )
    return certificate


class Federation(Record, frozen=True, kw_only=True, dict=True):
    """It holds nothing secret, and every role has the same."""

    version: int = migrations.FEDERATION.version
    address: str = DEFAULT_ADDRESS
    settings: Settings
    roster: Roster
    certificates: dict[str, str]

    def __post_init__(self) -> None:
        parse_address(self.address)
        require(bool(self.roster.label_party), "no party holds the label", "set label_party")
        require(
            self.settings.align == "private",
            "separate roles cannot join IDs locally",
            'set align = "private"',
        )
        require(
            self.settings.release_coefficients or not self.settings.standard_errors,
            "between programs, standard errors come with the coefficients",
            "add ⟨release_coefficients⟩",
        )
        for role in {*self.roster.roles, *self.certificates}:
            listed = role in self.roster.roles and role in self.members
            require(
                listed and self.members[role].role == role,
                f"the roles and the certificates disagree about {role}",
                "give each role the certificate made for its name",
            )
        for role, own in self.members.items():
            require(
                self.roster.operator(role) == fold(own.operator),
                f"the operator of {role} is not the one in its certificate",
                "make the federation file again with `federate`",
            )
        keys = {own.key.public_bytes_raw() for own in self.members.values()}
        require(len(keys) == len(self.members), "two roles share a key", "make one for each")
        Job(settings=self.settings, roster=self.roster)  # It checks that the two go together.

    @cached_property
    def members(self) -> dict[str, Certificate]:
        return {role: certificate_from(pem, role) for role, pem in self.certificates.items()}

    @property
    def certified(self) -> dict[str, bytes]:
        """Each role's certificate, whatever the line ends of the file."""
        return {role: own.der for role, own in self.members.items()}

    @property
    def job(self) -> Job:
        return Job(settings=self.settings, roster=self.roster, networked=True)


class RoleFile(Record, frozen=True, kw_only=True):
    """What concerns one role alone."""

    version: int = migrations.UNCHANGED.version
    name: str
    data: str = ""
    """A party's file. A relative path starts from the role's folder."""
    reading: Reading | None = None


def toml_bytes(record: Record) -> bytes:
    return msgspec.toml.encode(stated(record))


def new_identity(folder: Path, role: RoleFile, operator: str) -> tuple[dict[Path, bytes], str]:
    """The files of a new role's folder, and its certificate."""
    check_role_name(role.name)
    for whose, name in [("role", role.name), ("operator", operator)]:
        require(
            0 < len(name.encode(errors="replace")) <= 64 and name.isprintable(),
            f"the {whose}'s name is unprintable, or empty or too long for a certificate",
            "use up to 64 bytes, which is 21 Chinese or Japanese characters",
        )
    if (folder / KEY).exists():
        raise DataError(f"{folder}: it already holds a private key", "choose another folder")
    key, pem = certificates.make_identity(role.name, operator)
    files = {KEY: key, f"{role.name}.crt": pem.encode(), ROLE: toml_bytes(role)}
    return {folder / name: data for name, data in files.items()}, pem


def write_folders(contents: Mapping[Path, bytes]) -> None:
    write_files(contents, private=[path for path in contents if path.name == KEY])


@dataclass(frozen=True)
class Folder:
    path: Path
    role: RoleFile
    federation: Federation
    credentials: Credentials
    tls: ssl.SSLContext
    digest: str
    """Of the job, as the page to sign gives it."""


def _read_federation(path: Path, completed: Callable[[Data], Settings]) -> tuple[Federation, str]:
    remedy = "put a copy of the shared federation file there"
    written = read_document(path, remedy)
    document = upgraded(deepcopy(written), migrations.FEDERATION, path, remedy)
    if isinstance(settings := document.get("settings"), dict):
        try:
            with spelled(as_key):
                document["settings"] = completed(settings)
        except SettingsError as error:
            raise DataError(f"{path}: {error}", "give every role the corrected file") from None
    federation = typed(document, Federation, path, remedy)
    if signed := migrations.as_signed(written):
        return federation, job_digest(*signed, federation.certified)
    return federation, digest_of(federation.job, federation.certified)


def open_folder(path: Path, completed: Callable[[Data], Settings] = Settings.parse) -> Folder:
    """`completed` fills in the settings that the federation's file leaves out."""
    remedy = "give a folder made by `init` or `identity`"
    role = read_record(path / ROLE, RoleFile, migrations.UNCHANGED, remedy)
    federation, digest = _read_federation(path / FEDERATION, completed)
    members, key_file = federation.members, path / KEY
    try:
        key = certificates.parse_key(key_file.read_bytes())
        peers = [members[name] for name in federation.roster.peers(role.name)]
        listens = role.name == federation.roster.listener
        tls = certificates.tls_context(listens, path / f"{role.name}.crt", key_file, peers)
    except (OSError, TypeError, ValueError):
        cause = f"{path}: {KEY} or {role.name}.crt is missing or damaged"
        raise DataError(cause, "restore it, or make a new identity") from None
    if os.name == "posix" and key_file.stat().st_mode & 0o077:
        raise DataError(f"{key_file}: other users can read it", "run chmod 600 on it")
    if role.name not in members or members[role.name].key != key.public_key():
        raise DataError(
            f"{path / FEDERATION}: it does not list this certificate of {role.name}",
            f"make the federation file again with {role.name}.crt",
        )
    known = {name: own.key for name, own in members.items()}
    return Folder(path, role, federation, Credentials(key, known), tls, digest)

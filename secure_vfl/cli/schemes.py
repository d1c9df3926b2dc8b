"""`secure-vfl schemes`."""

from typing import Any

import click

from secure_vfl.agreed.settings import CommonSettings, Settings
from secure_vfl.cli import options
from secure_vfl.cli.terminal import complain, say, show_json, show_table
from secure_vfl.crypto import conformance
from secure_vfl.crypto.products.contract import ProductKey, Shape
from secure_vfl.crypto.registry import SCHEMES
from secure_vfl.crypto.scheme import BaseScheme, Layout
from secure_vfl.errors import SecureVflError
from secure_vfl.units import in_bytes

BULK = Layout(1, 1 << 15, 32)
key_bits = options.setting("key_bits", default=Settings.declared()["key_bits"].default)


def _scheme(name: str, key_bits: int) -> BaseScheme:
    CommonSettings(key_bits=key_bits)
    return SCHEMES[name](key_bits)


def _sizes(key: Any) -> tuple[int, int, float]:
    """Its capacity in bits, and the bytes of a ciphertext and of a value."""
    if isinstance(key, ProductKey):
        ciphertexts, length = key.traffic(Shape(1, BULK.columns, 1, BULK.bits))[0]
        return 64, length // max(ciphertexts, 1), length / BULK.columns
    one, bulk = (key.size(layout).exported_bytes for layout in (BULK._replace(columns=1), BULK))
    return key.capacity_bits, one, bulk / BULK.columns


def _describe(name: str, scheme: BaseScheme) -> dict[str, Any]:
    sizes = "capacity_bits", "ciphertext_bytes", "bytes_per_value"
    return {
        "name": name,
        "tier": scheme.tier,
        "assumption": scheme.assumption,
        "security_bits": scheme.security_bits,
        **dict(zip(sizes, _sizes(scheme.generate().public), strict=True)),
    }


@click.group("schemes", invoke_without_command=True)
@key_bits
@options.as_json
@click.pass_context
def command(ctx: click.Context, key_bits: int, as_json: bool) -> None:
    """List the cryptographic schemes, or check one."""
    if ctx.invoked_subcommand:
        return
    CommonSettings(key_bits=key_bits)
    listed, broken = [], {}
    for name in SCHEMES:
        try:
            listed.append(_describe(name, SCHEMES[name](key_bits)))
        except Exception as error:  # A plug-in's fault must not hide the others.
            ours = isinstance(error, SecureVflError)
            broken[name] = str(error) if ours else f"the scheme {name} fails ({error!r})"
            complain("warning", broken[name])
    if as_json:
        show_json({"schemes": listed, "unavailable": broken})
        return
    header = ["scheme", "tier", "assumes", "security", "capacity", "ciphertext", "a value"]
    rows = [
        [
            *(x["name"], x["tier"], x["assumption"] or "nothing: it is no cipher"),
            *(f"{x['security_bits']} bits", f"{x['capacity_bits']} bits"),
            *(in_bytes(x["ciphertext_bytes"]), f"{x['bytes_per_value']:.1f} B"),
        ]
        for x in listed
    ]
    show_table(header, rows, left=3)
    say(f"At --key-bits {key_bits}. The last column is for 32-bit values in a long vector.")


@command.command("check")
@click.argument("name")
@key_bits
def check(name: str, key_bits: int) -> None:
    """Run the conformance kit on the scheme NAME."""
    failed, scheme = [], _scheme(name, key_bits)
    for what, why in conformance.results(scheme):
        say(f"FAILED {what}: {why}" if why else f"ok     {what}")
        failed += [what] if why else []
    if failed:
        raise SecureVflError(
            f"{name} fails {len(failed)} check(s)", "do not use it until it passes"
        )
    if unchecked := conformance.blind_spot(scheme):
        say(f"NOT CHECKED: {unchecked}")

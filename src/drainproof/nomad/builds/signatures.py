"""Whether HashiCorp signed a file. Its key may come from anywhere, since we know the fingerprint.

HashiCorp extended the key in 2026, and publishes it without its earlier self-signatures. A library that asks
whether the key was valid on the day of signing then refuses every older release. rPGP looks at no dates.
"""

from pathlib import Path

from openpgp.composed import DetachedSignature, SignedPublicKey
from openpgp.errors import Error

from drainproof.errors import BadInput

FINGERPRINT = "C874011F0AB405110D02105534365D9472D7468F"  # of the primary key; a subkey signs the releases


def verify(file: Path, signature: Path, key: Path) -> None:
    """Raises unless `signature` is HashiCorp's, and is for this file."""
    trusted = _hashicorps(key)
    try:
        made = DetachedSignature.from_file(signature).verify_file_signature(trusted, file)
    except Error:
        made = None
    if not made or made.typ() != "binary":  # some other kinds do not cover the whole file
        raise BadInput(
            f"{signature.name} is not HashiCorp's signature of {file.name}: "
            "one of them was altered, or another key has signed it"
        )
    if _revoked(trusted) & {*made.issuer_fingerprint(), *made.issuer_key_id()}:
        raise BadInput(f"HashiCorp has revoked the key that signed {file.name}")


def _hashicorps(file: Path) -> SignedPublicKey:
    try:
        key, _ = SignedPublicKey.from_armor(file.read_text("utf-8-sig", errors="replace"))
        key.verify_bindings()  # each subkey, and each revocation, must be the primary key's own
    except Error:
        raise BadInput(f"{file.name} is not a sound OpenPGP public key") from None
    if (found := key.fingerprint.upper()) != FINGERPRINT:
        raise BadInput(f"{file.name} holds the key {found}, and HashiCorp's is {FINGERPRINT}")
    if key.details.revocation_signatures:
        raise BadInput(f"HashiCorp has revoked its key {FINGERPRINT}: upgrade drainproof")
    return key


def _revoked(key: SignedPublicKey) -> set[str]:
    """The names by which a signature may refer to its revoked subkeys."""
    return {
        name
        for subkey in key.public_subkeys
        if any(signature.typ() == "subkey-revocation" for signature in subkey.signatures)
        for name in (subkey.key.fingerprint, subkey.key.key_id)
    }

"""The site's OPC UA certificate, and those of the PLCs and clients that it trusts.

Trust is a copy of the very certificate in `trusted`. One that was offered and is not there is left in `rejected`.
"""

import ipaddress
import os
import socket
from contextlib import suppress
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import psutil
from asyncua.crypto import cert_gen
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.x509.oid import ExtendedKeyUsageOID

from dryframe.kb.file_locks import file_lock
from dryframe.kb.private_files import create_file, create_private, make_folder
from dryframe.ontology.refusal import Refused

FOLDER = "certificates"
MOST_REJECTED = 50
_DAYS = 20 * 365  # a plant must not lose its estimates on an anniversary
_SHORTEST_PREFIX = 8


class CertificateInfo(NamedTuple):
    """A certificate as `dryframe plc certificates` lists it. The field names are its JSON keys."""

    standing: str  # own, trusted or rejected
    thumbprint: str  # SHA-1, which is what PLC and SCADA tools show; trust compares whole certificates
    subject: str
    expires: datetime
    file: str


class Certificates:
    """The `certificates` folder of one site."""

    def __init__(self, site: Path) -> None:
        self.folder = site / FOLDER
        self._own, self._key = self.folder / "own.der", self.folder / "own-key.pem"

    @cached_property
    def own(self) -> tuple[x509.Certificate, bytes]:
        """The site's certificate, and its private key as DER.

        They are made on first use, unless the plant has its own.
        """
        make_folder(self.folder)
        with file_lock(self.folder / ".lock"):
            if not self._own.exists():
                self._make_own()
        try:
            key = serialization.load_pem_private_key(self._key.read_bytes(), None)
        except (OSError, ValueError, TypeError):
            raise Refused(f"{self._key} must be a readable private key in PEM, with no password.") from None
        if (certificate := _load(self._own)) is None or certificate.public_key() != key.public_key():
            raise Refused(f"{self._own} is not the certificate of {self._key.name}: replace both, or delete both.")
        form = serialization.Encoding.DER, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
        return certificate, key.private_bytes(*form)

    @property
    def own_der(self) -> bytes:
        """The site's certificate as DER."""
        return der(self.own[0])

    @property
    def uri(self) -> str:
        """The application URI, which a peer compares with the one that we announce."""
        with suppress(x509.ExtensionNotFound, IndexError):
            names = self.own[0].extensions.get_extension_for_class(x509.SubjectAlternativeName).value
            return names.get_values_for_type(x509.UniformResourceIdentifier)[0]
        raise Refused(f"{self._own} names no application URI, which OPC UA requires: have it issued with one.")

    def why_untrusted(self, offered: x509.Certificate) -> str | None:
        """Return why a peer's certificate is not accepted, or None.

        The folder is read each time, so no restart is needed.
        """
        digest = thumbprint(offered)
        if offered not in self._read_folder("trusted").values():
            with suppress(OSError):
                self._keep_rejected(offered)
            return (
                f"has a certificate that is not trusted: if its thumbprint is {digest}, "
                f"run `dryframe plc trust {digest[:_SHORTEST_PREFIX]}`"
            )
        start, end = offered.not_valid_before_utc, offered.not_valid_after_utc
        if not start <= datetime.now(UTC) <= end:
            return f"has a certificate that is valid only from {start:%Y-%m-%d} to {end:%Y-%m-%d}: renew it"
        return None

    def trust(self, reference: str) -> CertificateInfo:
        """Trust a certificate in a file, or a rejected one by the start of its thumbprint."""
        if Path(reference).is_file():
            if (certificate := _load(Path(reference))) is None:
                raise Refused(f"{reference} is no certificate in DER or PEM.")
        else:
            start = reference.replace(":", "").replace(" ", "").upper()
            known = {*self._read_folder("rejected").values(), *self._read_folder("trusted").values()}
            matches = [candidate for candidate in known if thumbprint(candidate).startswith(start)]
            if len(start) < _SHORTEST_PREFIX or len(matches) != 1:
                raise Refused(
                    f"{reference} is neither a file nor the first {_SHORTEST_PREFIX} or more digits of one "
                    "thumbprint: `dryframe plc certificates` lists them."
                )
            (certificate,) = matches
        path = self._store("trusted", certificate)
        (self.folder / "rejected" / path.name).unlink(missing_ok=True)
        return _info("trusted", path, certificate)

    def listed(self) -> list[CertificateInfo]:
        """Return the site's own certificate, then the trusted ones, then the rejected ones."""
        listed = [_info("own", self._own, self.own[0])]
        for name in ("trusted", "rejected"):
            listed += [_info(name, path, certificate) for path, certificate in self._read_folder(name).items()]
        return listed

    def _read_folder(self, name: str) -> dict[Path, x509.Certificate]:
        return {path: certificate for path in sorted((self.folder / name).glob("*")) if (certificate := _load(path))}

    def _store(self, name: str, certificate: x509.Certificate) -> Path:
        path = self.folder / name / f"{thumbprint(certificate)}.der"
        make_folder(self.folder)
        make_folder(path.parent)
        create_file(path)
        path.write_bytes(der(certificate))
        return path

    def _keep_rejected(self, certificate: x509.Certificate) -> None:
        folder = self._store("rejected", certificate).parent
        for path in sorted(folder.glob("*.der"), key=os.path.getmtime)[:-MOST_REJECTED]:
            path.unlink()

    def _make_own(self) -> None:
        key, host = cert_gen.generate_private_key(), socket.gethostname().encode("idna").decode()
        names = [x509.UniformResourceIdentifier(f"urn:{host}:dryframe"), x509.DNSName(host), x509.DNSName("localhost")]
        names += map(x509.IPAddress, _own_addresses())  # a peer checks the address by which it reached us
        subject = {"organizationName": "dryframe"}  # OPC 10000-6, 6.2.2, requires one
        uses = [ExtendedKeyUsageOID.SERVER_AUTH, ExtendedKeyUsageOID.CLIENT_AUTH]
        made = cert_gen.generate_self_signed_app_certificate(key, f"dryframe@{host}"[:64], subject, names, uses, _DAYS)
        self._key.unlink(missing_ok=True)
        create_private(self._key)
        self._key.write_bytes(cert_gen.dump_private_key_as_pem(key))
        create_file(self._own)
        self._own.write_bytes(der(made))


def der(certificate: x509.Certificate) -> bytes:
    """Encode a certificate as DER."""
    return certificate.public_bytes(serialization.Encoding.DER)


def thumbprint(certificate: x509.Certificate) -> str:
    """Return a certificate's SHA-1 digest in upper-case hexadecimal."""
    return certificate.fingerprint(hashes.SHA1()).hex().upper()


def _own_addresses() -> list[ipaddress.IPv4Address | ipaddress.IPv6Address]:
    """Return this machine's IP addresses, but for the link-local ones."""
    addresses = (
        ipaddress.ip_address(address.address.partition("%")[0])
        for interface in psutil.net_if_addrs().values()
        for address in interface
        if address.family in (socket.AF_INET, socket.AF_INET6)
    )
    return [address for address in dict.fromkeys(addresses) if not address.is_link_local]


def _load(path: Path) -> x509.Certificate | None:
    try:
        data = path.read_bytes()
        return (x509.load_pem_x509_certificate if b"-----BEGIN" in data else x509.load_der_x509_certificate)(data)
    except (OSError, ValueError):
        return None


def _info(standing: str, path: Path, certificate: x509.Certificate) -> CertificateInfo:
    subject, expires = certificate.subject.rfc4514_string(), certificate.not_valid_after_utc
    return CertificateInfo(standing, thumbprint(certificate), subject, expires, str(path))

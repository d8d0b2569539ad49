"""The file by which the system's service manager keeps `dryframe serve` running, and the steps that enable it."""

import re
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

from dryframe.adapters.files.whole_file import refuse_own_file
from dryframe.adapters.http.listener import HttpListener, ListenAddress
from dryframe.kb.private_files import create_private
from dryframe.kb.schema.settings import SITE_FILE, read_site
from dryframe.ontology.refusal import Refused

_NAME = re.compile(r"[A-Za-z][A-Za-z0-9]{0,63}")  # WinSW takes nothing else
_USER = re.compile(r"\w[\w.@-]*")
_WINDOWS_USER = re.compile(r"(?:[\w. -]+\\)?\w[\w.@ -]*\$?")
_STOP_TIMEOUT = 30  # s, for the last commit and for writing "bad" to the PLCs


class ServiceDefinition(NamedTuple):
    """A service manager's file, its usual place, and what an administrator does next."""

    text: str
    path: Path
    steps: list[str]
    private: bool = False  # since passwords go into it

    def write(self, replace: bool) -> None:
        """Write the file. Raises `Refused` if another is there, unless `replace`."""
        refuse_own_file(self.path)
        if not replace and self.path.exists() and self.path.read_bytes() != self.text.encode():
            raise Refused(f"{self.path} holds another definition: give --replace, or another --name.")
        if self.private:
            create_private(self.path)
        self.path.write_bytes(self.text.encode())


def define_service(
    name: str, site: Path, address: ListenAddress, user: str | None = None, output: Path | None = None
) -> ServiceDefinition:
    """Define the service for this system. Raises `Refused` for a site or an address that it could not start with."""
    if not _NAME.fullmatch(name):
        raise Refused(f"{name} cannot name a service: use letters and digits, such as dryframeNorth.")
    if read_site(site := site.resolve()) is None:
        raise Refused(f"{site} holds no {SITE_FILE}: name the site with --site.")
    with HttpListener(address._replace(port=0)):  # not its own port, which a running server may hold
        command = serve_command(site, address)
    if sys.platform == "win32":
        reads = [file.absolute() for file in (address.certificate, address.key) if file]
        return winsw_service(name, site, command, user, output, reads)
    return systemd_unit(name, site, command, user or site.owner(), output)


def serve_command(site: Path, address: ListenAddress) -> list[str]:
    """Return the words that serve a site with this installation, from any working folder."""
    words = [sys.executable, "-P", "-m", "dryframe.adapters.cli", "--site", str(site), "serve"]
    words += "--host", address.host, "--port", str(address.port)
    for option, file in (("--certificate", address.certificate), ("--key", address.key)):
        if file:
            words += option, str(file.absolute())
    if unprintable := [word for word in words if not word.isprintable()]:
        raise Refused(f"{unprintable[0]!a} has a control character, which a service cannot be given: rename it.")
    return words


def systemd_unit(name: str, site: Path, command: Sequence[str], user: str, output: Path | None) -> ServiceDefinition:
    """Define a unit, as systemd.service(5) describes."""
    if not _USER.fullmatch(user):
        raise Refused(f"{user!a} is no user's name.")
    program, *arguments = map(_systemd_quoted, command)
    text = f"""\
[Unit]
Description=dryframe
Wants=network-online.target
After=network-online.target
RequiresMountsFor={_systemd_quoted(str(site))}
StartLimitIntervalSec=0

[Service]
User={user}
ExecStart={program} {" ".join(arguments).replace("$", "$$")}
# Passwords that site.yaml names with password_env, as NAME=value.
EnvironmentFile=-/etc/{name}.env
Restart=always
RestartSec=2
TimeoutStopSec={_STOP_TIMEOUT}
KillMode=mixed
UMask=0077
NoNewPrivileges=true
# For ports below 1024, such as Modbus's 502.
AmbientCapabilities=CAP_NET_BIND_SERVICE

[Install]
WantedBy=multi-user.target
"""
    usual = Path("/etc/systemd/system", f"{name}.service")
    steps = ["systemctl daemon-reload", f"systemctl enable {name}", f"systemctl restart {name}"]
    if output and output.absolute() != usual:
        steps.insert(0, f"copy it to {usual}")
    return ServiceDefinition(text, output or usual, steps)


def winsw_service(
    name: str, site: Path, command: Sequence[str], user: str | None, output: Path | None, reads: Sequence[Path] = ()
) -> ServiceDefinition:
    """Define a Windows service for the wrapper WinSW, whose program must lie beside the file under the same name.

    By default it runs under the service's own virtual account, which has no password and few rights. `reads` are
    other files that the account must be able to read.
    """
    if any("%" in word for word in command):
        raise Refused("WinSW would take a % in a path for a variable: rename the folder or file.")
    if user and not _WINDOWS_USER.fullmatch(user):
        raise Refused(f"{user!a} is no user's name.")
    path = (output or Path(sys.prefix, f"{name}-service.xml")).absolute()
    if path.suffix.lower() != ".xml":
        raise Refused(f"WinSW would not find {path.name}: give it a name that ends in .xml.")
    service = ElementTree.Element("service")
    for tag, text in {
        "id": name,
        "name": name,
        "description": "Estimates the moisture of dryers' products",
        "executable": command[0],
        "arguments": subprocess.list2cmdline(command[1:]),
        "stoptimeout": f"{_STOP_TIMEOUT} sec",
        "autoRefresh": "false",  # WinSW 3 would change the service as it starts, which takes an administrator
        "logpath": str(site),
    }.items():
        ElementTree.SubElement(service, tag).text = text
    ElementTree.SubElement(service, "log", mode="roll-by-size")
    ElementTree.SubElement(service, "onfailure", action="restart", delay="2 sec")
    for variable, value in ({"PYTHONIOENCODING": "utf-8"} | _variables_in(path)).items():  # WinSW's log is in UTF-8
        ElementTree.SubElement(service, "env", name=variable, value=value)
    ElementTree.indent(service)
    steps = _winsw_steps(name, site, path, user, reads)
    return ServiceDefinition(ElementTree.tostring(service, "unicode") + "\n", path, steps, private=True)


def _winsw_steps(name: str, site: Path, path: Path, user: str | None, reads: Sequence[Path]) -> list[str]:
    """List what installs and starts the service, in a Command Prompt."""
    wrapper, account = path.with_suffix(".exe"), (user or f"NT SERVICE\\{name}").removeprefix(".\\")
    login = account if "\\" in account or "@" in account else f".\\{account}"  # which icacls would not take
    built_in = account.upper().startswith(("NT SERVICE\\", "NT AUTHORITY\\"))
    password = "" if built_in or account.endswith("$") else " password= PASSWORD"  # $ ends a managed account's name
    return [
        f"copy WinSW's program to {wrapper}",
        f'"{wrapper}" install',
        f'sc.exe config {name} obj= "{login}"{password}',
        *([] if built_in else [f'give {account} the right "Log on as a service", in secpol.msc']),
        f'icacls "{site}" /grant "{account}:(OI)(CI)M" /grant "{account}:M" /T',
        *(f'icacls "{file}" /grant "{account}:RX"' for file in (wrapper, path, *reads)),
        f"sc.exe start {name}",
    ]


def _variables_in(path: Path) -> dict[str, str]:
    """Return the environment variables of an earlier definition, which is where its passwords are kept."""
    try:
        return {env.attrib["name"]: env.attrib["value"] for env in ElementTree.parse(path).iterfind("env")}
    except FileNotFoundError:
        return {}
    except (ElementTree.ParseError, KeyError):
        raise Refused(f"{path} is no definition that WinSW could read: mend it, or delete it.") from None


def _systemd_quoted(word: str) -> str:
    """Quote a word for a unit file, in which % starts a specifier."""
    if re.fullmatch(r"[\w./:-]+", word):
        return word
    return '"' + word.replace("\\", "\\\\").replace('"', '\\"').replace("%", "%%") + '"'

"""`dryframe service install`. No test installs a service: each prints the definition, or writes it aside."""

import shlex
import shutil
import subprocess
import sys
from pathlib import PureWindowsPath
from xml.etree import ElementTree

import pytest

from dryframe.adapters.service_definition import winsw_service
from dryframe.ontology.refusal import Refused
from tests.support.files import is_private
from tests.support.plant import dryframe, site_data, write_yaml
from tests.support.requirements import need, needs_linux
from tests.support.server import OWN_CONSOLE, stop_in_order


@pytest.fixture
def site(tmp_path):
    (folder := tmp_path / "line & 2").mkdir()
    write_yaml(folder / "site.yaml", site_data())
    return folder


@needs_linux("writes a unit for systemd")
def test_systemd_takes_the_unit_of_a_site_with_an_awkward_name(site, tmp_path):
    need(shutil.which("systemd-analyze"), "systemd-analyze")
    site, unit = site.rename(tmp_path / 'line "2" 5%z $HOME'), tmp_path / "north.service"
    assert "systemctl enable north" in dryframe(site, "service", "install", "--name", "north", "--output", unit).out
    assert f'--site "{tmp_path}/line \\"2\\" 5%%z $$HOME" serve' in unit.read_text()
    checked = subprocess.run(["systemd-analyze", "verify", unit], capture_output=True, text=True)
    assert (checked.returncode, "north.service" in checked.stderr) == (0, False), checked.stderr


def test_the_command_in_the_definition_serves_the_site_from_any_folder_and_stops_in_order(site):
    text = dryframe(site, "service", "install", "--port", 0, "--print").out
    if sys.platform == "win32":
        service = ElementTree.fromstring(text)
        command = f'"{service.findtext("executable")}" {service.findtext("arguments")}'
    else:
        command = shlex.split(text.partition("ExecStart=")[2].partition("\n")[0])
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, cwd=site.anchor, **OWN_CONSOLE) as process:
        try:
            assert any("Listening on http://127.0.0.1:" in line for line in process.stderr)
            assert stop_in_order(process) == 0
        finally:
            process.kill()


def test_a_second_install_changes_nothing_unasked(site, tmp_path):
    install = "service", "install", "--output", (file := tmp_path / "definition.xml")
    dryframe(site, *install)
    dryframe(site, *install)
    assert "--replace" in dryframe(site, *install, "--port", 8001, status=2).err
    assert "--port 8000" in file.read_text()
    dryframe(site, *install, "--port", 8001, "--replace")
    assert "--port 8001" in file.read_text()


@pytest.mark.parametrize("name", ["site.db", "site.yaml"])
def test_a_definition_never_replaces_the_sites_own_files(site, name):
    (site / name).touch()
    before = (site / name).read_bytes()
    assert ("ends in .xml" if sys.platform == "win32" else "site's own files") in dryframe(
        site, "service", "install", "--output", site / name, "--replace", status=2
    ).err
    assert (site / name).read_bytes() == before


def test_a_service_that_could_not_start_is_refused(site, tmp_path):
    install = "service", "install", "--print"
    assert "holds no site.yaml" in dryframe(tmp_path, *install, status=2).err
    assert "cannot name a service" in dryframe(site, *install, "--name", "../north", status=2).err
    assert "needs its certificate" in dryframe(site, *install, "--key", site / "site.yaml", status=2).err


def test_the_windows_service_keeps_paths_as_text_and_has_an_account_of_its_own():
    site = PureWindowsPath(r"D:\Line <2> & 3")
    definition = winsw_service("north", site, [r"C:\Program Files\python.exe", "--site", str(site)], None, None)
    service = ElementTree.fromstring(definition.text)
    assert service.findtext("arguments") == r'--site "D:\Line <2> & 3"'
    assert service.find("onfailure").get("action") == "restart"
    assert r'sc.exe config north obj= "NT SERVICE\north"' in definition.steps
    with pytest.raises(Refused, match="for a variable"):
        winsw_service("north", site, ["python.exe", r"D:\%PATH%"], None, None)


def test_a_windows_definition_is_private_and_keeps_its_passwords_when_it_is_replaced(tmp_path):
    def defined(port):
        return winsw_service("north", tmp_path, ["python.exe", "--port", port], None, file)

    file = tmp_path / "north.xml"
    defined("8000").write(replace=False)
    file.write_text(file.read_text().replace("</service>", '<env name="PLC" value="a&lt;b"/></service>'))
    defined("8001").write(replace=True)
    service = ElementTree.parse(file)
    assert (service.findtext("arguments"), service.find("env[@name='PLC']").get("value")) == ("--port 8001", "a<b")
    assert is_private(file)
    file.write_text(broken := file.read_text().replace("&lt;", "<"))
    with pytest.raises(Refused, match="mend it"):
        defined("8002").write(replace=True)
    assert file.read_text() == broken


@pytest.mark.parametrize(
    ("user", "login", "account"),
    [
        ("dryer", r'".\dryer" password= PASSWORD', "dryer"),
        (r".\dryer", r'".\dryer" password= PASSWORD', "dryer"),
        (r"PLANT\dryer$", r'"PLANT\dryer$"', r"PLANT\dryer$"),
        (r"NT AUTHORITY\LocalService", r'"NT AUTHORITY\LocalService"', r"NT AUTHORITY\LocalService"),
    ],
)
def test_the_windows_steps_name_an_account_as_each_program_takes_it(tmp_path, user, login, account):
    key = PureWindowsPath(r"D:\keys\server.pem")
    steps = winsw_service("north", tmp_path, ["python.exe"], user, tmp_path / "north.xml", [key]).steps
    assert f"sc.exe config north obj= {login}" in steps
    assert rf'icacls "D:\keys\server.pem" /grant "{account}:RX"' in steps


def test_a_windows_definition_that_winsw_would_not_find_or_the_steps_could_not_quote_is_refused(tmp_path):
    with pytest.raises(Refused, match=r"ends in \.xml"):
        winsw_service("north", tmp_path, ["python.exe"], None, tmp_path / "north.exe")
    with pytest.raises(Refused, match="no user's name"):
        winsw_service("north", tmp_path, ["python.exe"], 'a" & "b', tmp_path / "north.xml")

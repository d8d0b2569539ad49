"""Who gets in, as a plain HTTP client sees it."""

import io
import re

import httpx
import pytest
import trustme

from dryframe.adapters.console import routing
from dryframe.adapters.http.listener import ListenAddress
from dryframe.kb.access import accounts
from tests.support.browser import PASSWORD
from tests.support.plant import dryframe, frame_data, make_site
from tests.support.server import served, until


class Person(httpx.Client):
    def __init__(self, url):
        super().__init__(base_url=f"{url}/console", trust_env=False, verify=False)

    def send_form(self, path, page="/account", **form):
        token = re.search(r'"csrf-token" content="(\w+)', self.get(page).text)[1]
        return self.post(path, data=form, headers={"x-csrf-token": token})

    def log_in(self, name, password=PASSWORD, **more):
        return self.send_form("/login", "/login", name=name, password=password, **more)

    def is_in(self):
        return self.get("/account").status_code == 200


@pytest.fixture
def site(tmp_path, monkeypatch):
    monkeypatch.setattr(accounts, "_COST", (2**4, 8, 1))
    with make_site(tmp_path, frame_data("one")) as made:
        made.accounts.add("Shift A", ["operator"], PASSWORD)
        yield made


def test_no_page_answers_without_a_login_and_no_form_without_its_token(site, serve):
    person = Person(serve(site).url)
    routes = [(*route.methods, re.sub(r"{[^}]*}", "1", route.path)) for route in routing.router.routes]
    routes = [(method, path) for method, path in routes if path not in ("/login", "/demo", "/welcome")]
    assert len(routes) > 10
    for method, path in routes:
        assert person.request(method, path).headers["location"].startswith("/console/login"), path
    assert person.post("/login", data={"name": "Shift A", "password": PASSWORD}).status_code == 403
    assert person.log_in(" shift a", to="//elsewhere.example/").json() == {"go": "/console/"}
    for path in (path for method, path in routes if method == "POST"):
        assert person.post(path).status_code == 403, path
        assert person.post(path, headers={"x-csrf-token": "0" * 64}).json()["status"] == 403, path
    policy = person.get("/overview").headers["content-security-policy"]
    assert "script-src 'self';" in policy
    assert person.get("/demo?key=").status_code == 404
    assert person.get("/dryers/south").status_code == 404
    assert "may hold up to" in person.send_form("/dryers/north/batch", batch="x" * 300_000).json()["refused"]
    for query in ("hours=nan", "start=0001-01-01", "run=99", "output=x", "start=2024-03-05&end=2024-03-04"):
        assert person.get(f"/trend?dryer=north&{query}").status_code == 422, query
    site.accounts.set_roles("Shift A", ["auditor"])
    until(lambda: "auditor" in person.get("/account").text)
    assert "needs the role operator" in person.send_form("/dryers/north/batch", batch="7").json()["refused"]


def test_a_login_outlasts_a_restart_but_not_logout_a_new_password_or_removal(site, tmp_path, monkeypatch):
    with served(site) as server:
        people = first, second, third = [Person(server.url) for _ in range(3)]
        for person in people:
            person.log_in("Shift A")
    with served(site, address=ListenAddress(port=httpx.URL(server.url).port), tokens=server.tokens):
        assert all(person.is_in() for person in people)
        copied = dict(first.cookies)
        first.send_form("/logout")
        first.cookies.update(copied)
        assert (first.is_in(), second.is_in()) == (False, True)
        assert "wrong" in second.send_form("/account", old="guess", new="a" * 10, again="a" * 10).json()["refused"]
        second.send_form("/account", old=PASSWORD, new="a" * 10, again="a" * 10)
        until(lambda: not third.is_in())
        assert second.is_in()
        dryframe(tmp_path, "user", "remove", "Shift A", "--reason", "left")
        monkeypatch.setattr("sys.stdin", io.StringIO(f"{PASSWORD}\r\n"))
        dryframe(tmp_path, "user", "add", "Shift A", "--role", "Engineer", "--role", "auditor")
        until(lambda: not second.is_in())
        assert "go" in second.log_in("Shift A").json()
    assert dryframe(tmp_path, "user", "list", "--json").json()[0]["roles"] == ["engineer", "auditor"]
    assert [entry.act for entry in site.history() if entry.id == "Shift A"] == ["user", "dismiss", "user"]
    assert "scrypt" not in site.export()
    assert site.verify().ok


def test_guesses_are_limited_and_the_cookie_is_safe(site, tmp_path):
    trustme.CA().issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(tmp_path / "tls.pem")
    site.accounts.add("Shift B", ["operator"], PASSWORD)
    with served(site, address=ListenAddress(port=0, certificate=tmp_path / "tls.pem")) as server:
        person = Person(server.url)
        answers = {person.log_in(name, "a guess").json()["refused"] for name in ["Shift A"] * 5 + ["nobody"]}
        assert answers == {"The name or the password is wrong."}
        assert "too many wrong attempts" in person.log_in("SHIFT A").json()["refused"]
        cookie = person.log_in("Shift B").headers["set-cookie"]
        assert {"HttpOnly", "Secure", "SameSite=lax", "Path=/console"} <= set(cookie.split("; "))
    stored = b"".join(path.read_bytes() for path in tmp_path.glob("site.db*"))
    assert PASSWORD.encode() not in stored
    assert re.search("=(.*?);", cookie)[1].encode() not in stored


@pytest.mark.parametrize(
    ("name", "role", "password", "cause"),
    [
        ("shift a", "operator", PASSWORD, "is taken"),
        ("Shift B", "ppcs", PASSWORD, "cannot have the role ppcs"),
        ("Shift B", "operator", "short", "10 to 200 characters"),
        ("Shift\tB", "operator", PASSWORD, "printable"),
    ],
)
def test_an_account_is_refused(site, tmp_path, monkeypatch, name, role, password, cause):
    monkeypatch.setattr("sys.stdin", io.StringIO(password))
    assert cause in dryframe(tmp_path, "user", "add", name, "--role", role, status=2).err
    assert [account.name for account in site.accounts.listed()] == ["Shift A"]


def test_only_someone_with_every_role_adds_and_removes_people(site, serve):
    site.accounts.add("Kadri", accounts.ROLES, PASSWORD)
    site.accounts.add("Jaan", ["engineer"], PASSWORD)
    url = serve(site).url
    kadri, jaan, mari = (Person(url) for _ in range(3))
    kadri.log_in("Kadri")
    jaan.log_in("Jaan")
    form = {"name": "Mari", "role": "auditor", "password": PASSWORD, "again": PASSWORD}
    assert jaan.get("/setup/people").status_code == 403
    assert jaan.send_form("/setup/people", **form).json()["status"] == 403
    assert jaan.send_form("/setup/people/remove", name="Kadri").json()["status"] == 403
    for slip, words in (({"role": ""}, "one role"), ({"again": "x"}, "differ"), ({"name": "jaan"}, "is taken")):
        assert words in kadri.send_form("/setup/people", **form | slip).json()["refused"]
    kadri.send_form("/setup/people", **form)
    mari.log_in("Mari")
    assert mari.is_in()
    assert [(one.roles, one.by) for one in site.accounts.listed() if one.name == "Mari"] == [(("auditor",), "Kadri")]
    assert "your own" in kadri.send_form("/setup/people/remove", name=" kadri ").json()["refused"]
    kadri.send_form("/setup/people/remove", name="Mari")
    until(lambda: not mari.is_in())
    assert [one.name for one in site.accounts.listed()] == ["Shift A", "Kadri", "Jaan"]

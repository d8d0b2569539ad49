"""Backup, restore and the move to PostgreSQL."""

import sqlite3
import struct
import subprocess
import sys
from contextlib import closing

import pytest

from dryframe.engine import Site
from dryframe.engine.runs.recording import record
from dryframe.kb.entries import Samples
from dryframe.kb.registry.documents import registrable
from dryframe.ontology.refusal import Refused
from tests.support.plant import block, dryframe, frame_data, make_site, replayed, site_data, write_yaml
from tests.support.server import served, until

SAMPLES = block([5, 500], [5, 5], [5, 5])


def backed_up(folder, database=None):
    """A backup after one replay, and the estimates of a second that it lacks."""
    with make_site(folder, frame_data("f"), database=database) as site:
        replayed(site, SAMPLES)
        head = dryframe(folder, "backup", folder / "backup.db", "--json").json()["head"]  # while the site is open
        assert head == site.head()
        return head, replayed(site, SAMPLES)


def test_a_restore_is_recorded_and_reuses_no_id(tmp_path):
    head, lost = backed_up(tmp_path)
    kept = (tmp_path / "backup.db").read_bytes()
    for _ in range(2):
        done = dryframe(tmp_path, "restore", tmp_path / "backup.db", "--by", "admin", "--reason", "disk", "--json")
        with Site(tmp_path) as site:
            assert [estimate.id for estimate in site.estimates()] == [1, 2]
            assert [(entry.act, entry.by, entry.reason) for entry in site.history()][-1] == ("restore", "admin", "disk")
            fresh = replayed(site, SAMPLES)
            assert fresh[0].id > lost[-1].id
            assert fresh[0].run > lost[-1].run
            assert site.trace(fresh[0].id).recomputed
            assert site.verify(head).ok
        with Site(tmp_path, database=f"sqlite:///{done.json()['set_aside']}") as replaced:
            assert replaced.trace(lost[-1].id).recomputed
        lost = fresh
    assert (tmp_path / "backup.db").read_bytes() == kept


def test_long_replays_after_a_restore_skip_the_lost_ids_too(tmp_path):
    """SQLite numbers a large commit's rows itself, which would fill the gap."""
    _, lost = backed_up(tmp_path)
    dryframe(tmp_path, "restore", tmp_path / "backup.db")
    with Site(tmp_path) as site:
        ids = [estimate.id for _ in range(2) for estimate in replayed(site, block(*[[5] * 1500] * 3))]
        assert ids[0] > lost[-1].id
        assert ids == list(range(ids[0], ids[0] + 3000))
        assert site.verify().ok


def test_a_damaged_journal_is_replaced_but_not_one_in_use(tmp_path):
    backed_up(tmp_path)
    with Site(tmp_path) as running:
        running.head()
        assert "in use" in dryframe(tmp_path, "restore", tmp_path / "backup.db", status=2).err
    (tmp_path / "site.db").write_bytes(b"damaged" * 999)
    dryframe(tmp_path, "restore", tmp_path / "backup.db")
    dryframe(tmp_path, "verify")


def test_a_backup_whose_knowledge_is_damaged_changes_nothing(tmp_path):
    backed_up(tmp_path)
    head = dryframe(tmp_path, "head").out
    assert "replaces nothing" in dryframe(tmp_path, "backup", tmp_path / "backup.db", status=2).err
    with closing(sqlite3.connect(tmp_path / "backup.db")) as connection, connection:
        connection.execute("UPDATE entries SET actor = 'other' WHERE kind = 'activate'")
    assert "Knowledge: entry" in dryframe(tmp_path, "restore", tmp_path / "backup.db", status=1).err
    (tmp_path / "empty.db").touch()
    assert "holds no journal" in dryframe(tmp_path, "restore", tmp_path / "empty.db", status=2).err
    dryframe(tmp_path, "restore", tmp_path / "site.yaml", status=2)
    assert dryframe(tmp_path, "head").out == head


def test_a_backup_of_postgresql_is_a_sqlite_file(tmp_path, postgres):
    head, _ = backed_up(tmp_path, postgres)
    assert "already holds a journal" in dryframe(tmp_path, "restore", tmp_path / "backup.db", status=2).err
    write_yaml(tmp_path / "site.yaml", site_data())
    dryframe(tmp_path, "restore", tmp_path / "backup.db")
    assert dryframe(tmp_path, "verify", "--head", head, "--json").json()["recomputed"] == 2


def test_a_restore_into_postgresql(tmp_path, postgres, monkeypatch):
    head, _ = backed_up(tmp_path)
    monkeypatch.setenv("DRYFRAME_DATABASE", postgres)
    dryframe(tmp_path, "restore", tmp_path / "backup.db")
    dryframe(tmp_path, "restore", tmp_path / "backup.db")  # as after a kill just before its end
    assert dryframe(tmp_path, "verify", "--head", head, "--json").json()["recomputed"] == 2


def test_a_site_moves_to_postgresql_with_its_chain_whole(tmp_path, postgres):
    backed_up(tmp_path)
    head = dryframe(tmp_path, "head").out.strip()
    assert "still uses" in dryframe(tmp_path, "move", tmp_path / "site.db", status=2).err
    write_yaml(tmp_path / "site.yaml", site_data() | {"database": postgres})
    dryframe(tmp_path, "move", tmp_path / "site.db")
    assert not (tmp_path / "site.db").exists()
    with Site(tmp_path) as site:
        assert site.verify().head == head
        assert [estimate.id for estimate in replayed(site, SAMPLES)] == [5, 6]
        assert site.verify(head).ok


def with_a_flipped_bit(folder, pattern, bit=1):
    """Nine live samples, the fifth with `a` = 54.321 and the sender `fifth`. Then one bit of the file flips."""
    samples = block([50, 51, 52, 53, 54.321, 55, 56, 57, 58], [1] * 9, [1] * 9)
    with make_site(folder, frame_data("f", 10, slope=0.1)) as site:
        for row in range(9):
            entry = Samples(block=samples.cut(row, row + 1))
            record(site.store, "north", "fifth" if row == 4 else "ppcs", lambda _, entry=entry: [entry])
    contents = (folder / "site.db").read_bytes()
    assert pattern in contents
    # In every copy, since most builds of SQLite leave old ones in a page's free space.
    (folder / "site.db").write_bytes(contents.replace(pattern, bytes([pattern[0] ^ bit]) + pattern[1:]))


@pytest.mark.parametrize(
    ("pattern", "bit", "named", "flagged"),
    [(struct.pack("<d", 54.321), 1, "estimates 5 to 5) does not match", [5]), (b"fifth", 0x80, "cannot be read", None)],
    ids=["a reading", "text that is no longer UTF-8"],
)
def test_backup_tells_of_a_flipped_bit_and_a_restore_keeps_the_rest(tmp_path, pattern, bit, named, flagged):
    with_a_flipped_bit(tmp_path, pattern, bit)
    assert named in dryframe(tmp_path, "backup", tmp_path / "backup.db", status=1).err
    (tmp_path / "site.db").unlink()
    (fault,) = dryframe(tmp_path, "restore", tmp_path / "backup.db", "--json").json()["faults"]
    assert named in fault
    with Site(tmp_path) as site:
        assert [estimate.value for estimate in site.estimates()][5:] == pytest.approx([15.5, 15.6, 15.7, 15.8])
        assert not flagged or [estimate.id for estimate in site.estimates(retracted=True)] == flagged
        assert site.verify().faults[0] == fault


def test_a_server_finds_a_flipped_bit_in_the_background(tmp_path, monkeypatch):
    with_a_flipped_bit(tmp_path, struct.pack("<d", 54.321))
    monkeypatch.setattr("dryframe.engine.live.journal_monitor.INTERVAL", 0.05)
    with Site(tmp_path) as site, served(site) as client:

        def damage():
            return [
                one.message for one in client.live.current("north").advisories if one.key == "notice:journal-damage"
            ]

        assert "estimates 5 to 5) does not match its hash" in until(damage, 60)[0]


@pytest.mark.parametrize("lost", ["nothing", "site.db", ".dryframe/changes"])
def test_what_the_replaced_journal_revoked_stays_so(tmp_path, lost):
    frames = [
        frame_data(name, material=material) for name, material in (("f", "Oats"), ("g", "Barley"), ("h", "Wheat"))
    ]
    with make_site(tmp_path, *frames) as site:
        for name in ("stolen", "kept"):
            site.create_token(name, "ppcs")
        for name in ("gone", "demoted"):
            site.accounts.add(name, ["operator", "engineer"], None)
        site.accounts.set_password("demoted", "the first password")
        login = site.accounts.log_in("demoted", "the first password")
        site.backup(tmp_path / "backup.db")
        site.revoke_token("stolen")
        site.accounts.remove("gone")
        site.accounts.set_roles("demoted", ["operator", "auditor"])
        site.accounts.set_password("demoted", "the second password")
        site.retire("f")
        site.register([registrable(frame_data("g", 11, material="Barley"), "g")], activate=True)
    (tmp_path / lost).unlink(missing_ok=True)
    assert "The token stolen stays revoked." in dryframe(tmp_path, "restore", tmp_path / "backup.db").out
    with Site(tmp_path) as site:
        assert [token.name for token in site.tokens() if not token.revoked] == ["kept"]
        assert [(account.name, account.roles) for account in site.accounts.listed()] == [("demoted", ("operator",))]
        assert site.accounts.logged_in(login) is None
        if lost != "site.db":
            with pytest.raises(Refused):
                site.accounts.log_in("demoted", "the first password")
        assert [frame.id.partition("@")[0] for frame in site.plan("north").frames] == ["h"]
        assert replayed(site, SAMPLES)[0].value is None
        assert site.verify().ok


def test_a_newer_backup_after_an_older_keeps_what_was_granted_anew(tmp_path):
    def in_force(backup):
        dryframe(tmp_path, "restore", tmp_path / backup)
        with Site(tmp_path) as site:
            tokens = [token.name for token in site.tokens() if not token.revoked]
            return tokens, [account.name for account in site.accounts.listed()], len(site.plan("north").frames)

    with make_site(tmp_path, frame_data("f")) as site:
        for name in ("renewed", "stolen"):
            site.create_token(name, "ppcs")
        site.accounts.add("back", ["operator"], None)
        site.backup(tmp_path / "older.db")
        site.revoke_token("renewed")
        site.create_token("renewed", "ppcs")
        site.accounts.remove("back")
        site.accounts.add("back", ["operator"], None)
        site.retire("f")
        site.activate("f")
        site.backup(tmp_path / "newer.db")
        site.revoke_token("stolen")
    for _ in range(2):
        assert in_force("older.db") == ([], [], 1)
        assert in_force("newer.db") == (["renewed"], ["back"], 1)


def test_another_sites_backup_is_named_and_leaves_no_mark_on_the_right_one(tmp_path):
    folder = tmp_path / "own"
    for name in ("other", "own"):
        with make_site(tmp_path / name, frame_data("f")) as site:
            site.create_token("plc", "ppcs")
            if name == "other":
                site.revoke_token("plc")
                site.retire("f")
                site.create_token("later", "ppcs")
            site.accounts.add("admin", ["engineer"], None)
            site.accounts.set_password("admin", f"the {name} password")
            if name == "own":
                for _ in range(3):
                    replayed(site, SAMPLES)
            site.backup(tmp_path / f"{name}.db")
    assert "another journal" in dryframe(folder, "restore", tmp_path / "other.db").err
    with Site(folder) as site:
        assert site.accounts.log_in("admin", "the other password")
    assert dryframe(folder, "restore", tmp_path / "own.db", "--json").json()["revoked"] == []
    assert dryframe(folder, "restore", tmp_path / "own.db").err == ""
    with Site(folder) as site:
        assert [token.name for token in site.tokens() if not token.revoked] == ["plc"]
        assert site.accounts.log_in("admin", "the own password")
        assert replayed(site, SAMPLES)[0].value == 10


def test_a_backup_is_not_said_to_move_into_the_journal_that_it_came_from(tmp_path):
    backed_up(tmp_path)
    assert "nothing to move" in dryframe(tmp_path, "move", tmp_path / "backup.db", status=2).err
    assert (tmp_path / "backup.db").exists()


_KILLED_AFTER = """
import os, sys
from dryframe.adapters.cli import main
from dryframe.kb.journal import archiving, copying
module, name = sys.argv[1].split(".")
step = getattr(globals()[module], name)
setattr(globals()[module], name, lambda *args, **options: (step(*args, **options), os._exit(9)))
main(sys.argv[2:])
"""


@pytest.mark.parametrize(
    ("command", "step"),
    [
        ("backup new.db", "copying.to_file"),
        ("restore backup.db", "copying.set_aside"),
        ("move site.db", "copying.copy"),
        pytest.param("restore backup.db", "copying.put_in_place", marks=pytest.mark.long),
        *(
            pytest.param("archive --before 2025-01-01", step, marks=pytest.mark.long)
            for step in ("archiving.write", "copying.put_in_place", "archiving.seal", "archiving.move")
        ),
    ],
)
def test_a_killed_command_is_finished_by_running_it_again_and_leaves_nothing(tmp_path, monkeypatch, command, step):
    head, _ = backed_up(tmp_path)
    if command.startswith("move"):
        write_yaml(tmp_path / "site.yaml", site_data() | {"database": "sqlite:///new.db"})
    monkeypatch.chdir(tmp_path)
    killed = subprocess.run([sys.executable, "-c", _KILLED_AFTER, step, *command.split()], check=False)
    assert killed.returncode == 9
    dryframe(tmp_path, *command.split())
    assert not [path for pattern in ("*part*", "*.unsealed") for path in tmp_path.rglob(pattern)]
    proof = dryframe(tmp_path, "verify", "--head", head, "--json").json()
    assert proof["recomputed"] == (2 if command.startswith("restore") else 4)


@pytest.mark.long
@pytest.mark.parametrize("command", ["move site.db", "restore backup.db"])
def test_a_killed_copy_to_postgresql_is_finished_by_running_it_again(tmp_path, monkeypatch, postgres, command):
    head, _ = backed_up(tmp_path)
    write_yaml(tmp_path / "site.yaml", site_data() | {"database": postgres})
    monkeypatch.chdir(tmp_path)
    killed = subprocess.run([sys.executable, "-c", _KILLED_AFTER, "copying.copy", *command.split()], check=False)
    assert killed.returncode == 9
    dryframe(tmp_path, *command.split())
    assert not list(tmp_path.rglob("*part*"))
    assert dryframe(tmp_path, "verify", "--head", head, "--json").json()["ok"]

"""An administrator's ordinary mistakes, and a failover, lose nothing quietly and give no id twice."""

import os
import re
import shutil
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from dryframe.engine import Site
from dryframe.engine.runs.recording import record
from dryframe.kb.entries import Samples
from dryframe.kb.journal import archiving
from dryframe.kb.journal.faults import Replaced
from dryframe.kb.journal.reading import LAST
from dryframe.kb.registry.knowledge import commit_change
from tests.support.files import is_private
from tests.support.plant import block, dryframe, frame_data, make_site, replayed, site_data, write_yaml
from tests.support.postgres import cluster
from tests.support.server import free_ports, serve_command, served, tokens_of, until

LINE = frame_data("line", 10, slope=0.1)
SAMPLE = {"signals": {"a": 20, "b": 1, "c": 1}}
SAMPLES = block([5, 6], [5, 5], [5, 5])


def answered(client):
    return until(lambda: client.post(SAMPLE).json().get("estimates"))[0]["id"]


def notices(client):
    active = (advisory for advisory in client.live.current("north").advisories if advisory.cleared is None)
    return {advisory.key: advisory.message for advisory in active}


@pytest.mark.skipif(os.name == "nt", reason="Windows does not let an open file be moved")
def test_a_journal_moved_while_serving_loses_nothing_through_a_restart(tmp_path):
    with make_site(tmp_path, LINE) as site:
        tokens = tokens_of(site)
    with serve_command(tmp_path, tokens) as client:
        ids = [answered(client) for _ in range(40)]
        (tmp_path / "site.db").rename(tmp_path / "away.db")
        assert client.post(SAMPLE).status_code == 503
        client.process.terminate()
        client.process.wait()
    shutil.rmtree(tmp_path / ".dryframe")  # the write-ahead log alone shows that there was a journal
    with Site(tmp_path) as site, pytest.raises(Replaced, match="-wal holds its latest records"):
        site.live()
    (tmp_path / "away.db").rename(tmp_path / "site.db")
    with Site(tmp_path) as site:
        assert [estimate.id for estimate in site.estimates()] == ids
        assert site.verify().ok


@pytest.mark.skipif(os.name == "nt", reason="Windows does not let an open file be moved")
@pytest.mark.parametrize("first", [["restore", "away.db"], ["restore", "older.db"], ["start-anew"]], ids=" ".join)
def test_restoring_a_moved_journal_takes_up_the_log_that_it_left(tmp_path, monkeypatch, first):
    monkeypatch.chdir(tmp_path)
    with make_site(tmp_path, LINE) as site:
        site.backup("older.db")
        for _ in range(30):
            replayed(site, block(*[range(500)] * 3))
        tokens = tokens_of(site)
    with serve_command(tmp_path, tokens) as client:
        ids = [answered(client) for _ in range(40)]
        away = (tmp_path / "site.db").rename(tmp_path / "away.db")
        client.process.kill()
        client.process.wait()
    said = dryframe(tmp_path, *first).out
    if "away.db" not in first:
        dryframe(tmp_path, "restore", away.rename(re.search(r"name it (.+) and restore it", said)[1]))
    with Site(tmp_path) as site:
        assert [estimate.id for estimate in site.estimates() if estimate.live] == ids
        assert site.verify().ok


def test_nothing_is_answered_into_a_journal_that_was_overwritten_while_serving(tmp_path):
    with make_site(tmp_path, LINE) as site:
        site.backup(tmp_path / "older.db")
        replayed(site, block(*[range(20_000)] * 3))
        tokens = tokens_of(site)
    with serve_command(tmp_path, tokens) as client:
        answered(client)
        with closing(sqlite3.connect(tmp_path / "site.db", isolation_level=None)) as administrator:
            administrator.executescript("VACUUM; PRAGMA wal_checkpoint(TRUNCATE)")  # which does no harm
        last = answered(client)
        shutil.copyfile(tmp_path / "older.db", tmp_path / "site.db")
        answers = [client.post(SAMPLE) for _ in range(3)]
        assert [answer.status_code for answer in answers] == [503] * 3
        assert "overwritten while in use" in answers[-1].text
        client.process.kill()
        client.process.wait()
    dryframe(tmp_path, "restore", tmp_path / "older.db")
    with Site(tmp_path) as site:
        assert replayed(site, SAMPLES)[0].id > last


def changed(path, statement):
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute(statement)


def test_a_counter_of_estimates_that_has_gone_back_gives_no_id_again(tmp_path):
    with make_site(tmp_path, LINE) as site:
        given = [estimate.id for estimate in replayed(site, SAMPLES)]
    changed(tmp_path / "site.db", "UPDATE tip SET estimates = 0")
    assert "its last estimate is given as 0, but was 2" in dryframe(tmp_path, "verify", status=2).err
    auditor = shutil.copytree(tmp_path, tmp_path / "auditor", ignore=shutil.ignore_patterns(".dryframe", "auditor"))
    with Site(auditor) as site:
        assert not site.verify().ok
        assert "though there is an estimate 2" in site.backup(auditor / "copy.db").faults[0]
    dryframe(tmp_path, "start-anew")
    with Site(tmp_path) as site:
        assert [estimate.id for estimate in site.estimates()] == given
        assert replayed(site, SAMPLES)[0].id > given[-1]
        assert site.verify().ok


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        ("UPDATE runs SET live = NOT live", "table of runs does not match.*holds the rest"),
        ("UPDATE documents SET body = body || ' '", "was altered.*cannot be restored"),
    ],
)
def test_a_backup_says_what_its_damage_means(tmp_path, damage, words):
    with make_site(tmp_path, LINE) as site:
        replayed(site, SAMPLES)
    changed(tmp_path / "site.db", damage)
    assert re.search(words, dryframe(tmp_path, "backup", tmp_path / "copy.db", status=1).err, re.S)


def another_journal(folder):
    with make_site(folder / "other", LINE) as other:
        for _ in range(5):
            replayed(other, SAMPLES)
    shutil.copyfile(folder / "other" / "site.db", folder / "site.db")


def another_archived_journal(folder):
    """The id that the site remembers is that of a block which has left this database."""
    with make_site(folder / "other", LINE) as other:
        for row in range(20):
            record(
                other.store, "north", "ppcs", lambda _, row=row: [Samples(block=block([5], [5], [5], seconds=[row]))]
            )
        with other.store.reading() as journal:
            draft, _ = archiving.write(journal, archiving.closed_range(journal, LAST), folder / "part")
        other.store.database.archives.mkdir()
        (folder / "part").rename(other.store.database.archives / draft.file.file)
        commit_change(other.store.database, "admin", lambda journal: archiving.seal(journal, draft, ""))
        archiving.move(other.store.database, *draft.pages)
    shutil.copytree(folder / "other" / "archives", folder / "archives")
    shutil.copyfile(folder / "other" / "site.db", folder / "site.db")


def restored_elsewhere(folder):
    """The site's own journal, whose ids have jumped over the one that the site remembers."""
    (folder / "other").mkdir()
    shutil.copy(folder / "site.yaml", folder / "other")
    dryframe(folder / "other", "restore", folder / "older.db")
    shutil.copyfile(folder / "other" / "site.db", folder / "site.db")


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        (lambda folder: (folder / "site.db").unlink(), "missing or empty"),
        (lambda folder: (folder / "site.db").write_bytes(b""), "missing or empty"),
        (lambda folder: shutil.copyfile(folder / "older.db", folder / "site.db"), "ends at entry"),
        (another_journal, "another journal"),
        (another_archived_journal, "another journal"),
        (restored_elsewhere, "another journal"),
        (
            lambda folder: write_yaml(folder / "site.yaml", site_data() | {"database": "sqlite:///new.db"}),
            "`dryframe move`",
        ),
        (
            lambda folder: write_yaml(folder / "site.yaml", site_data() | {"database": "sqlite:///older.db"}),
            "ends at entry",
        ),
    ],
    ids=[
        "missing",
        "empty",
        "older",
        "foreign",
        "foreign and archived",
        "restored elsewhere",
        "halfway through a move",
        "older, and named in the settings",
    ],
)
def test_a_site_refuses_another_journal_until_a_person_starts_anew(tmp_path, mistake, words):
    with make_site(tmp_path, LINE) as site:
        site.backup(tmp_path / "older.db")
        lost = replayed(site, SAMPLES)
    assert "no need to start anew" in dryframe(tmp_path, "start-anew", status=2).err
    mistake(tmp_path)
    for command in (["verify"], ["token", "create", "plc", "--role", "ppcs"]):
        assert words in dryframe(tmp_path, *command, status=2).err
    with Site(tmp_path) as site, pytest.raises(Replaced):
        site.live()
    dryframe(tmp_path, "start-anew", "--by", "admin", "--reason", "no backup")
    with Site(tmp_path) as site:
        assert ("resume", "admin", "no backup") in [(entry.act, entry.by, entry.reason) for entry in site.history()]
        assert replayed(site, SAMPLES)[0].id > lost[-1].id + 1000
        assert site.verify().ok


def test_a_server_whose_journal_is_missing_says_why_and_waits_for_it(tmp_path, caplog):
    with make_site(tmp_path, LINE) as site:
        tokens, (*_, last) = tokens_of(site), replayed(site, SAMPLES)
    away = (tmp_path / "site.db").rename(tmp_path / "away.db")

    def put_back():
        until(lambda: "missing or empty, but this site has had a journal" in caplog.text)
        assert not (tmp_path / "site.db").exists()
        away.rename(tmp_path / "site.db")

    with ThreadPoolExecutor(1) as thread, Site(tmp_path) as site:
        administrator = thread.submit(put_back)
        with served(site, tokens=tokens) as client:
            administrator.result()
            assert answered(client) == last.id + 1


def test_an_empty_postgresql_database_is_refused_too(tmp_path, postgres):
    make_site(tmp_path, LINE).close()
    write_yaml(tmp_path / "site.yaml", site_data() | {"database": postgres})
    assert "is empty, but this site's journal had reached" in dryframe(tmp_path, "runs", status=2).err


@pytest.mark.parametrize("own", [True, False], ids=["its own", "another's"])
def test_a_standby_server_follows_a_restore_into_postgresql_only_of_its_own_journal(tmp_path, postgres, own):
    with make_site(tmp_path / "standby", LINE) as standby, make_site(tmp_path / "other", LINE) as other:
        (standby if own else other).backup(tmp_path / "backup.db")
        replayed(standby, SAMPLES)
    (tmp_path / "first").mkdir()
    for name in ("first", "standby"):
        write_yaml(tmp_path / name / "site.yaml", site_data() | {"database": postgres})
    dryframe(tmp_path / "first", "restore", tmp_path / "backup.db")
    written = dryframe(tmp_path / "standby", "token", "create", "plc", "--role", "ppcs", status=0 if own else 2)
    assert own or "another journal" in written.err


def test_a_backup_can_be_read_but_not_written_from_the_site_and_the_folder_can_move(tmp_path):
    with make_site(tmp_path / "old", LINE) as site:
        site.backup(tmp_path / "backup.db")
        replayed(site, SAMPLES)
    folder = (tmp_path / "old").rename(tmp_path / "new")
    with Site(folder, database="sqlite:///../backup.db") as site:
        assert site.verify().ok
        with pytest.raises(Replaced):
            replayed(site, SAMPLES)
    with Site(folder) as site:
        assert [estimate.id for estimate in replayed(site, SAMPLES)] == [3, 4]


def test_a_failover_to_a_standby_that_is_behind_gives_no_id_twice(tmp_path):
    with cluster() as primary, make_site(tmp_path / "first", LINE, database=primary.url) as site:
        tokens = tokens_of(site)
        (stolen,) = (token for token in site.tokens() if token.role == "operator")
        with cluster(primary) as standby:
            both = f"postgresql://dryframe@127.0.0.1:{primary.port},127.0.0.1:{standby.port}/postgres"
            with Site(tmp_path / "first", database=both) as site, served(site, tokens=tokens) as client:
                ids = [answered(client)]
                with Site(tmp_path / "first", database=standby.url) as copy:
                    until(lambda: list(copy.estimates()))
                standby.control("stop")
                ids += [answered(client) for _ in range(3)]
                site.revoke_token(stolen.name)
                primary.control("stop")
                assert standby.control("start") == standby.control("promote") == 0
                ids += [answered(client) for _ in range(3)]
                assert len(set(ids)) == 7
                assert "At least 3 estimates are missing" in until(lambda: notices(client).get("notice:journal-loss"))
                assert [estimate.id for estimate in site.estimates()] == [ids[0], *ids[4:]]
                until(lambda: client.operator.get("/v1/dryers").status_code == 401)
                assert [(entry.act, entry.by) for entry in site.history()[-2:]] == [
                    ("resume", "server"),
                    ("revoke", "server"),
                ]
                assert "failed over" in site.history()[-2].reason
                assert site.verify().ok


def test_a_command_repeats_what_a_failover_lost_but_not_what_was_granted_anew(tmp_path):
    with cluster() as primary, make_site(tmp_path / "first", LINE, database=primary.url) as site:
        for name in ("stolen", "renewed"):
            site.create_token(name, "ppcs")
        site.accounts.add("gone", ["operator"], None)
        with cluster(primary) as standby:
            standby.control("stop")
            for name in ("stolen", "renewed"):
                site.revoke_token(name)
            site.accounts.remove("gone")
            site.retire("line")
            primary.control("stop")
            assert standby.control("start") == standby.control("promote") == 0
            with make_site(tmp_path / "second", database=standby.url) as second:  # it knows of no loss
                second.revoke_token("renewed")
                second.create_token("renewed", "ppcs")
            with Site(tmp_path / "first", database=standby.url) as first:
                assert replayed(first, SAMPLES)[0].value is None
                assert [token.name for token in first.tokens() if not token.revoked] == ["renewed"]
                assert first.accounts.listed() == []
                first.activate("line")
                (tmp_path / "first" / ".dryframe" / "resumed").unlink()
                assert replayed(first, SAMPLES)[0].value == 10.5
                assert first.verify().ok


@pytest.mark.long
def test_a_server_that_knows_nothing_of_the_lost_commits_skips_their_ids_too(tmp_path):
    with (
        cluster() as primary,
        make_site(tmp_path / "first", LINE, database=primary.url) as site,
        cluster(primary) as standby,
    ):
        standby.control("stop")
        lost = replayed(site, SAMPLES)
        primary.control("stop")
        assert standby.control("start") == standby.control("promote") == 0
        with make_site(tmp_path / "second", database=standby.url) as second:
            assert replayed(second, SAMPLES)[0].id > lost[-1].id
            assert second.verify().ok


def test_a_database_and_its_backups_are_for_their_owner_alone(tmp_path, database):
    with make_site(tmp_path, LINE, database=database) as site:
        site.backup(tmp_path / "backup.db")
        made = [*tmp_path.glob("*.db*"), *tmp_path.glob(".dryframe/*/site.yaml")]
        assert tmp_path / "backup.db" in made
        assert [path for path in made if not is_private(path)] == []
    write_yaml(tmp_path / "site.yaml", site_data())
    dryframe(tmp_path, "restore", tmp_path / "backup.db")
    assert is_private(tmp_path / "site.db")


@pytest.mark.skipif(os.name == "nt" or os.geteuid(), reason="only root can make files for another user")
def test_what_root_makes_at_a_site_belongs_to_the_sites_account(tmp_path):
    account, folder, backups = (54321, 54322), tmp_path / "site", tmp_path / "backups"
    for own in (folder, backups):
        own.mkdir()
        os.chown(own, *account)
    with make_site(folder, LINE, data=site_data() | {"archives": "../archives"}) as site:
        replayed(site, SAMPLES)
        with served(site) as client:
            answered(client)
    dryframe(folder, "archive", "--before", "2025-01-01")
    dryframe(folder, "backup", backups / "backup.db")
    shutil.rmtree(tmp_path / "archives")
    dryframe(folder, "restore", backups / "backup.db")
    write_yaml(folder / "site.yaml", site_data() | {"archives": "../archives", "database": "sqlite:///new.db"})
    dryframe(folder, "move", folder / "site.db")
    made = {path: path.stat() for path in tmp_path.rglob("*") if path != folder / "site.yaml"}
    assert {"new.db", "backup.db", "mark", "changes", "archives"} <= {path.name for path in made}
    assert [path for path, status in made.items() if (status.st_uid, status.st_gid) != account] == []
    os.chown(folder, 0, account[1])  # a folder of root's own, to which a group may write
    dryframe(folder, "restore", backups / "backup.db")
    assert (folder / "new.db").stat().st_uid == account[0]


@pytest.mark.parametrize(
    ("right", "typo", "notice"),
    [
        ("dryers:", "dryers", "site-file"),
        ("degC", "degK9", "site-file"),
        ("port:", "prot:", "plc-settings"),
        ("timezone:", "sources: 5\ntimezone:", "sources-settings"),
    ],
)
def test_after_a_typo_a_restart_serves_the_last_good_plan_and_connections(tmp_path, right, typo, notice):
    from pymodbus.client import ModbusTcpClient

    (port,) = free_ports(1)
    data = site_data() | {"modbus": {"server": {"port": port}}}
    with make_site(tmp_path, LINE, data=data, database="sqlite:///plant.db") as site:
        tokens = tokens_of(site)
        with served(site, tokens=tokens):
            text = (tmp_path / "site.yaml").read_text()
    (tmp_path / "site.yaml").write_text(text.replace(right, typo))
    with Site(tmp_path) as site, served(site, tokens=tokens) as client, ModbusTcpClient("127.0.0.1", port=port) as plc:
        assert client.post(SAMPLE).json()["estimates"][0]["value"] == 12
        assert plc.connected
        until(lambda: f"notice:{notice}" in notices(client))


def test_an_older_copy_cannot_be_moved_in_place_of_the_journal(tmp_path):
    with make_site(tmp_path, LINE) as site:
        site.backup(tmp_path / "older.db")
        replayed(site, SAMPLES)
    write_yaml(tmp_path / "site.yaml", site_data() | {"database": "sqlite:///new.db"})
    assert "`dryframe restore`" in dryframe(tmp_path, "move", tmp_path / "older.db", status=2).err
    shutil.copyfile(tmp_path / "older.db", tmp_path / "new.db")
    dryframe(tmp_path, "move", tmp_path / "older.db", status=2)
    (tmp_path / "new.db").unlink()
    assert "site.yaml cannot be read" in dryframe(tmp_path, "restore", tmp_path / "site.yaml", status=2).err
    dryframe(tmp_path, "move", tmp_path / "site.db")
    with Site(tmp_path) as site:
        assert [estimate.id for estimate in replayed(site, SAMPLES)] == [3, 4]

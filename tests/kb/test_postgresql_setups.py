"""PostgreSQL as others have set it up: another encoding, stricter defaults, a pooler, and several hosts."""

import os
import shutil
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import pytest
from sqlalchemy import make_url

from dryframe.engine.live import writer
from dryframe.kb.journal.address import database_url, display_name
from dryframe.kb.journal.database import Database
from dryframe.kb.journal.writing import commit
from dryframe.ontology.refusal import Refused
from tests.support.plant import block, dryframe, frame_data, make_site, replayed, site_data, write_yaml
from tests.support.requirements import need
from tests.support.server import StillClock, free_ports, served, until

LINE = frame_data("line", 10, slope=0.1)  # 10 + a / 10


def administer(url, *statements):
    """Run statements from outside the database, whose name replaces `{}` in them."""
    import psycopg

    server, _, name = url.rpartition("/")
    with psycopg.connect(f"{server}/postgres", autocommit=True) as admin:
        for statement in statements:
            admin.execute(statement.format(name))


@pytest.mark.parametrize("encoding", ["WIN1252", "SQL_ASCII"])
def test_no_journal_is_begun_in_a_database_that_is_not_utf8(tmp_path, postgres, encoding):
    administer(postgres, "DROP DATABASE {}", f"CREATE DATABASE {{}} ENCODING {encoding} LOCALE 'C' TEMPLATE template0")
    write_yaml(tmp_path / "site.yaml", site_data() | {"database": postgres})
    assert f"is in {encoding}, and a journal needs UTF-8" in dryframe(tmp_path, "frames", status=2).err


def test_a_journal_that_is_already_in_another_encoding_opens_and_says_how_to_move_it(tmp_path, postgres):
    Database(postgres, tmp_path).close()  # its tables hold only ASCII so far, which is the same in both encodings
    administer(postgres, "UPDATE pg_database SET encoding = pg_char_to_encoding('WIN1252') WHERE datname = '{}'")
    with closing(Database(postgres, tmp_path)) as database:
        commit(database, [], ['"Mühle"'])
        with pytest.raises(Refused, match=r"is not in UTF-8.*back it up"):
            commit(database, [], ['"Партия"'])


def test_a_batch_name_that_the_encoding_lacks_wedges_no_dryer(tmp_path, postgres):
    Database(postgres, tmp_path).close()
    administer(postgres, "UPDATE pg_database SET encoding = pg_char_to_encoding('WIN1252') WHERE datname = '{}'")
    in_bar = frame_data("line", inputs={"a": {"unit": "bar", "range": [0, 100]}})  # a plan with degC would not fit
    site = make_site(tmp_path, in_bar, database=postgres, signals={"a": {"unit": "bar"}})
    with site, served(site, StillClock()) as client:
        refused, taken = (client.post({"batch": batch, "signals": {"a": 20}}) for batch in ("Партия", "B2"))
        assert ("is not in UTF-8" in refused.text, taken.status_code) == (True, 200)
        assert [estimate.batch for estimate in site.estimates()] == ["B2"]


def test_a_commit_that_fails_in_an_unforeseen_way_leaves_nothing_behind_for_the_next(tmp_path, monkeypatch):
    def commit_as_latin_1(database, pendings, **options):
        for pending in pendings:
            pending.body.encode("latin-1")
        commit(database, pendings, **options)

    monkeypatch.setattr(writer, "commit", commit_as_latin_1)
    with make_site(tmp_path, LINE) as site, served(site, StillClock()) as client:
        statuses = [client.post({"batch": batch, "signals": {"a": 20}}).status_code for batch in ("Партия", "B2")]
        assert statuses == [500, 200]
        assert [estimate.batch for estimate in site.estimates()] == ["B2"]


def test_a_writer_that_waited_sees_the_last_ones_work_whatever_the_default_isolation(tmp_path, postgres):
    administer(postgres, "ALTER DATABASE {} SET default_transaction_isolation = 'repeatable read'")
    with closing(Database(postgres, tmp_path)) as database, ThreadPoolExecutor(1) as thread:

        def count_runs():
            with database.writing() as connection:
                return connection.exec_driver_sql("SELECT runs FROM tip").scalar()

        with database.writing() as first:
            first.exec_driver_sql("UPDATE tip SET runs = 7")
            second = thread.submit(count_runs)
            until(lambda: first.exec_driver_sql("SELECT count(*) FROM pg_locks WHERE NOT granted").scalar())
        assert second.result() == 7


def test_two_writers_give_no_key_twice_under_a_default_of_repeatable_read(tmp_path, postgres):
    administer(postgres, "ALTER DATABASE {} SET default_transaction_isolation = 'repeatable read'")
    with make_site(tmp_path, LINE, database=postgres) as site, ThreadPoolExecutor(2) as threads:
        runs = list(threads.map(lambda _: replayed(site, block([5], [5], [5])), range(8)))
        assert sorted(estimate.id for (estimate,) in runs) == list(range(1, 9))
        assert site.verify().ok


@pytest.mark.parametrize(("default", "used"), [("off", "on"), ("local", "on"), ("remote_apply", "remote_apply")])
def test_commits_are_made_durable_and_never_less_so_than_the_default(tmp_path, postgres, default, used):
    administer(postgres, f"ALTER DATABASE {{}} SET synchronous_commit = {default}")
    with closing(Database(postgres, tmp_path)) as database, database.writing() as connection:
        assert connection.exec_driver_sql("SHOW synchronous_commit").scalar() == used


@pytest.fixture
def pgbouncer(postgres, tmp_path):
    """The URL of an empty database behind PgBouncer, which gives each transaction the next of three sessions."""
    program = shutil.which("pgbouncer", path=os.pathsep.join([os.environ["PATH"], "/usr/sbin"]))
    need(program and os.name == "posix", "PgBouncer")
    url, (port,) = make_url(postgres), free_ports(1)
    (settings := tmp_path / "pgbouncer.ini").write_text(
        f"[databases]\npooled = host={url.host} port={url.port} dbname={url.database} user={url.username}\n"
        f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\nauth_type = any\n"
        "pool_mode = transaction\nserver_round_robin = 1\ndefault_pool_size = 3\nmin_pool_size = 3\n"
    )

    def listens():
        with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return True

    not_as_root = ["-u", "postgres"] if os.geteuid() == 0 else []
    with subprocess.Popen([program, "-q", *not_as_root, settings]) as process:
        try:
            until(listens)
            yield f"postgresql://{url.username}@127.0.0.1:{port}/pooled"
        finally:
            process.kill()


def test_a_site_is_served_through_pgbouncer_in_transaction_mode_and_leaves_no_setting_behind(tmp_path, pgbouncer):
    with make_site(tmp_path, LINE, database=pgbouncer) as site, served(site, StillClock()) as client:
        assert [client.post({"signals": {"a": a}}).status_code for a in range(30)] == [200] * 30
        assert site.verify().recomputed == 30
        with site.store.database.autocommitting() as connection:
            changed = "SELECT count(*) FROM pg_settings WHERE source = 'session' AND name LIKE 'jit%%'"
            assert [connection.exec_driver_sql(changed).scalar() for _ in range(3)] == [0, 0, 0]


def test_of_several_hosts_the_first_that_answers_is_used_if_it_takes_writes(tmp_path, postgres):
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))  # bound and not listening, so it refuses connections
        several = postgres.replace("@", f"@127.0.0.1:{silent.getsockname()[1]},")
        with make_site(tmp_path, LINE, database=several) as site, served(site, StillClock()) as client:
            estimate = client.post({"signals": {"a": 20}}).json()["estimates"][0]
            assert client.auditor.get(f"/v1/estimates/{estimate['id']}").status_code == 200  # from a worker process
        administer(postgres, "ALTER DATABASE {} SET default_transaction_read_only = on")
        with pytest.raises(Exception, match="session is read-only"):
            Database(several, tmp_path)


def test_several_hosts_are_read_as_libpq_reads_them(tmp_path):
    url = database_url("postgresql://me:a,b@one,[::1]:5433/plant?sslmode=require", tmp_path)
    assert (url.username, url.password, url.database) == ("me", "a,b", "plant")
    assert url.query.items() >= {"host": "one,::1", "port": "5432,5433", "sslmode": "require"}.items()
    assert display_name(database_url("postgresql://me:secret@one,two/plant", tmp_path)).endswith(":***@one,two/plant")
    assert database_url("postgresql://me:a,b@one/plant", tmp_path).host == "one"
    with pytest.raises(Refused, match="not a URL"):
        database_url("postgresql://me@one,two:x/plant", tmp_path)

"""The views that reporting tools read. Every upgrade installs them anew, so a change here needs a migration."""

from sqlalchemy import Connection

from dryframe.kb.journal.advisory_summaries import AdvisorySummary
from dryframe.kb.journal.dialects import DIALECTS, Dialect
from dryframe.kb.journal.faults import Altered
from dryframe.kb.journal.retractions import retractions_sql


def install(connection: Connection) -> None:
    """Create the views, in place of any earlier ones."""
    for name, query in _queries(DIALECTS[connection.dialect.name]).items():
        _run(connection, f"DROP VIEW IF EXISTS {name}")
        _run(connection, f"CREATE VIEW {name} AS {query}")


def check(connection: Connection) -> None:
    """Raise `Altered` if a view is not as installed: a redefined one could show anything, over tables that verify."""
    for name, query in _queries(DIALECTS[connection.dialect.name]).items():
        if connection.dialect.name == "sqlite":
            stored = _run(connection, f"SELECT sql FROM sqlite_master WHERE name = '{name}'")
            same = stored == [f"CREATE VIEW {name} AS {query}"]
        else:  # PostgreSQL keeps no text, but plans the same query in the same way
            explain = "EXPLAIN (VERBOSE, COSTS OFF) SELECT * FROM"
            same = _run(connection, f"{explain} {name}") == _run(connection, f"{explain} ({query}) AS {name}")
        if not same:
            raise Altered(f"the view {name}, which reporting tools read, was redefined or removed")


def _run(connection: Connection, statement: str) -> list[str]:
    result = connection.exec_driver_sql(statement, execution_options={"no_parameters": True})
    return list(result.scalars()) if result.returns_rows else []


def _queries(dialect: Dialect) -> dict[str, str]:
    return {
        "estimates": _estimates(dialect),
        "lab_results": _lab_results(dialect),
        "advisories": _advisories(dialect),
        "archived": _archived(dialect),
    }


def _estimates(dialect: Dialect) -> str:
    # The retractions are worked out once, not for each row: SQLite does that for an inner loop, hence the join.
    return f"""SELECT e.id, l.run, r.live, r.dryer, {dialect.moment.format("e.time")} AS time, l.batch, l.lot,
        l.material, l.output, l.unit, l.basis, l.frame, e.value, coalesce(e.raw, e.value) AS raw, e.low, e.high,
        l.quality, coalesce(replace(l.reason, '{{}}', CAST(e.cited AS TEXT)), l.reason) AS reason,
        r.live OR EXISTS (SELECT 1 FROM entries n WHERE n.run = r.id AND n.kind = 'end') AS complete,
        e.value IS NOT NULL AND EXISTS (
            WITH x AS {dialect.materialized}({_retracted_periods(dialect)})
            SELECT 1 FROM tip CROSS JOIN x WHERE x.run = l.run AND e.time >= x.since AND e.time < x.until
            AND (x.name IS NULL OR x.name <> l.output OR e.raw IS NOT NULL) AND (x.frame IS NULL OR x.frame = l.frame)
        ) AS retracted, l.reason_code, l.reason_values
        FROM estimate_rows e JOIN labels l ON l.id = e.label JOIN runs r ON r.id = l.run"""


def _retracted_periods(dialect: Dialect) -> str:
    """Each retraction's period, and for each recurrent frame the period in which its state held the old result."""
    # A frame's version is the first 12 digits of its document's hash. `outputs` is null unless it is recurrent.
    frames = f"""SELECT u.run, u.frame, (
                SELECT CASE WHEN {dialect.json_field("d.body", ("recurrence",))} IS NOT NULL
                THEN {dialect.json_field("d.body", ("outputs",))} END
                FROM documents d WHERE substr(d.hash, 1, 12) = substr(u.frame, length(u.frame) - 11)
            ) AS outputs FROM (SELECT DISTINCT run, frame FROM labels WHERE run IN (SELECT run FROM taken)) AS u"""
    is_output = """replace(m.outputs, '"name":"' || taken.name || '"', '') <> m.outputs"""
    return f"""WITH taken AS {dialect.materialized}({retractions_sql(dialect)}), m AS {dialect.materialized}({frames})
            SELECT run, since, until, name, NULL AS frame FROM taken
            UNION ALL
            SELECT m.run, since, CASE WHEN {is_output} THEN own_batch_until ELSE last_batch_until END, NULL, m.frame
            FROM m CROSS JOIN taken
            WHERE m.run = taken.run AND m.outputs IS NOT NULL AND taken.name IS NOT NULL AND since < until"""


def _lab_results(dialect: Dialect) -> str:
    return f"""SELECT v.run, r.live, r.dryer, v.subject AS name, {dialect.moment.format("v.time")} AS time,
        {dialect.moment.format("v.known")} AS reported, v.value, n.actor, n.id AS entry
        {_events("lab")}"""


def _advisories(dialect: Dialect) -> str:
    def field(*path: str) -> str:
        summarised = dialect.json_item("v.detail", AdvisorySummary.__struct_fields__.index(path[-1]))
        return f"CASE WHEN v.detail LIKE '[%' THEN {summarised} ELSE {dialect.json_field('v.detail', path)} END"

    words = ", ".join(f"{field('advisory', name)} AS {name}" for name in ("state", "severity", "message", "rule"))
    move = ", ".join(f"{field('advisory', 'action', name)} AS {name}" for name in ("setpoint", "direction", "unit"))
    return f"""SELECT v.run, r.live, r.dryer, {dialect.moment.format("v.time")} AS time, v.subject AS key,
        {field("change")} AS change, {words}, {move},
        CAST({field("advisory", "action", "size")} AS DOUBLE PRECISION) AS size,
        {field("cause")} AS cause, coalesce({field("by")}, n.actor) AS actor, n.id AS entry, v.position
        {_events("advisory")}"""


def _archived(dialect: Dialect) -> str:
    """What the view `estimates` lacks, since it was moved to archives."""
    return f"""SELECT p.run, r.live, r.dryer, a.file, {dialect.moment.format("min(p.first_time)")} AS first_time,
        {dialect.moment.format("max(p.last_time)")} AS last_time, min(p.first_estimate) AS first_id,
        max(p.last_estimate) AS last_id, sum(p.estimates) AS estimates
        FROM archive_pages p JOIN archives a ON a.first_entry = p.archive JOIN runs r ON r.id = p.run
        WHERE p.moved GROUP BY p.run, r.live, r.dryer, a.file"""


def _events(kind: str) -> str:
    return f"""FROM events v JOIN runs r ON r.id = v.run JOIN entries n ON n.run = v.run AND n.seq = v.seq
        WHERE v.kind = '{kind}'"""

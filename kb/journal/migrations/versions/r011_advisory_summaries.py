"""The view `advisories` also reads the summaries that archiving leaves. `env.py` installs it."""

revision = "r011_advisory_summaries"
down_revision = "r010_continued_runs"


def upgrade() -> None:
    """Do nothing: no table changes."""

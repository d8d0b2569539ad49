"""A plan together with the layouts of its dryer's files, as the readers of files take it."""

from typing import Any

from msgspec.structs import asdict

from dryframe.kb.plan.stored import Plan


class PlanWithLayouts(Plan, frozen=True, kw_only=True):
    """A plan, and its dryer's `files` as written in `site.yaml`. That is a setting, so this is never stored."""

    files: Any


def with_layouts(plan: Plan, files: Any) -> Plan:
    """Return the plan with the setting `files` beside it, or as it is if there is none."""
    return PlanWithLayouts(**asdict(plan), files=files) if files else plan

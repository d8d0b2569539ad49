"""What the estimate is worth."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from dryframe.engine.site.base import SiteBase, ignore
from dryframe.engine.site.data import Data, read_optional_data

if TYPE_CHECKING:
    from dryframe.engine.analysis.worth.result import Worth
    from dryframe.engine.audit.parallel import Progress


class WorthMethods(SiteBase):
    """The part of `Site` that puts a value on steering by the estimate."""

    def worth(
        self,
        dryer: str,
        history: Data = None,
        lab: Data = (),
        *,
        reading: Mapping[str, Any] | None = None,
        progress: Progress = ignore,
        **request: Any,
    ) -> Worth:
        """Say what the moisture estimate is worth, on a history or else the journal. Keywords: `WorthRequest`."""
        import msgspec

        from dryframe.engine.training.worth_job import WorthRequest, assess_worth
        from dryframe.kb.schema.forms import checked

        self.sync()
        if isinstance(request.get("prices"), msgspec.Struct):
            request["prices"] = msgspec.to_builtins(request["prices"])
        asked = checked(request, WorthRequest, "worth")
        history, lab = read_optional_data(self.store, dryer, history, lab, reading)
        return assess_worth(self.store, dryer, history, lab, asked, progress)

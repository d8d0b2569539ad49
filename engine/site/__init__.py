"""The facade: all that adapters and Python programs can ask of a site. It only delegates.

Modules that are slow to import are imported by the methods that need them.
"""

from dryframe.engine.site.access import AccessMethods
from dryframe.engine.site.advice import AdviceMethods
from dryframe.engine.site.journal import JournalMethods
from dryframe.engine.site.knowledge import KnowledgeMethods
from dryframe.engine.site.learning import LearningMethods
from dryframe.engine.site.plant import PlantMethods
from dryframe.engine.site.releases import ReleaseMethods
from dryframe.engine.site.worth import WorthMethods


class Site(
    KnowledgeMethods,
    ReleaseMethods,
    JournalMethods,
    PlantMethods,
    LearningMethods,
    AdviceMethods,
    WorthMethods,
    AccessMethods,
):
    """A folder with `site.yaml`, and its database. `by` is who acts; by default the system's user.

    Input that is not taken raises `Refused`, and a failure of the database a `JournalError`.
    """

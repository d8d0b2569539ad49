"""Files whose names Windows keeps for its devices."""

import io
import zipfile

import pytest

from dryframe.adapters.console.engineer.uploads import DataFileSet, keep, kept
from dryframe.adapters.files import Options


@pytest.mark.parametrize("name", ["nul.csv", "COM1.csv", "aux/day.csv"])
def test_an_archives_member_that_is_named_like_a_device_is_read(reader, name):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr(name, "time,feed\n2024-01-14 08:00,1\n2024-01-14 08:01,2\n")
    assert reader.history(buffer.getvalue()).readings[1] == [1, 2]


def test_a_dryer_that_is_named_like_a_device_keeps_its_uploads(tmp_path):
    (history := tmp_path / "history.csv").write_text("readings")
    keep(tmp_path, "aux", DataFileSet([history], [], Options()))
    assert kept(tmp_path, "aux").history[0].read_text() == "readings"

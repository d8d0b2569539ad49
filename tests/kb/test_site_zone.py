"""A site's time zone is stored for years, and must mean the same on every system."""

import pytest

from tests.support.plant import dryframe, site_data, write_yaml


@pytest.mark.parametrize("zone", ["europe/berlin", "Europe\\Berlin", "Europe/Berlin.", "Europe"])
def test_a_name_by_which_only_windows_would_find_a_zones_file_is_refused(tmp_path, zone):
    write_yaml(tmp_path / "site.yaml", site_data() | {"timezone": zone})
    assert "is unknown: use a name such as Europe/Tallinn" in dryframe(tmp_path, "check", status=2).err

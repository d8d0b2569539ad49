"""Private files, on this system and in Windows' own notation."""

from dryframe.kb.private_files import copy_permissions, create_private, without_broad_groups
from tests.support.files import is_private


def test_a_new_file_is_private_and_an_existing_one_keeps_its_contents(tmp_path):
    create_private(key := tmp_path / "key")
    key.write_text("secret")
    create_private(key)
    assert (is_private(key), key.read_text()) == (True, "secret")


def test_a_file_in_a_folder_under_a_windows_drives_root_keeps_only_those_who_are_named():
    service, person = "S-1-5-80-1-2-3-4-5", "S-1-5-21-7-8-9-1001"
    inherited = f"(D;ID;FA;;;BG)(A;ID;0x1301bf;;;{service})(A;ID;FA;;;BA)(A;ID;0x1200a9;;;BU)(A;ID;0x1301bf;;;AU)"
    assert without_broad_groups(f"O:{person}D:AI{inherited}") == (
        f"D:P(D;;FA;;;BG)(A;;0x1301bf;;;{service})(A;;FA;;;BA)(A;;FA;;;{person})"
    )


def test_permissions_are_copied_in_both_directions(tmp_path):
    shared, private, copy = (tmp_path / name for name in ("shared", "private", "copy"))
    shared.touch()
    copy.touch()
    create_private(private)
    for source in (private, shared):
        copy_permissions(source, copy)
        assert is_private(copy) == is_private(source)

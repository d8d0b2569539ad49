"""Replacing a file that another program has open, which Windows refuses."""

import sys
import threading

import pytest

from dryframe.adapters.files.whole_file import whole_file
from dryframe.kb.file_replacement import replace_file


def test_a_file_is_replaced_though_it_is_being_read(tmp_path):
    (path := tmp_path / "site.yaml").write_text("old")
    (part := tmp_path / "part").write_text("new")
    (reader := threading.Timer(0.1, path.open().close)).start()
    replace_file(part, path)
    reader.join()
    assert (path.read_text(), part.exists()) == ("new", False)


@pytest.mark.skipif(sys.platform != "win32", reason="only Windows refuses to replace a file that is open")
def test_an_output_that_stays_open_is_named_and_kept(tmp_path):
    (path := tmp_path / "estimates.csv").write_text("old")
    with (
        path.open(),
        pytest.raises(PermissionError, match="another program") as fault,
        whole_file(path) as file,
    ):
        file.write(b"new")
    assert (fault.value.filename, path.read_text(), list(tmp_path.iterdir())) == (str(path), "old", [path])

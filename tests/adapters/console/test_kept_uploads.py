"""A dryer's uploaded files are kept whole, private, and safe from replacement while they are read."""

import sys

import pytest

from dryframe.adapters.console.engineer.uploads import DataFileSet, discard, in_use, keep, kept
from dryframe.adapters.files import Options
from dryframe.ontology.refusal import Refused


def files(folder, text, **options):
    for name in ("history.csv", "lab.csv"):
        (folder / name).write_text(f"{name} {text}")
    return DataFileSet([folder / "history.csv"], [folder / "lab.csv"], Options(**options))


def stored(site):
    return sorted(path.read_text() for path in (site / "uploads").rglob("*.csv"))


def test_files_and_options_are_kept_for_each_dryer(tmp_path):
    given = files(tmp_path, "one", date_order="dmy", role=(("Lot", "lot"),), hold=60_000_000)
    assert kept(tmp_path, "drum") is None
    keep(tmp_path, "drum", given)
    again = kept(tmp_path, "drum")
    assert (again.options, again.source()) == (given.options, "history.csv, lab.csv")
    assert again.lab[0].read_text() == "lab.csv one"
    assert kept(tmp_path, "belt") is None
    assert sys.platform == "win32" or (tmp_path / "uploads").stat().st_mode & 0o077 == 0
    keep(tmp_path, "drum", again._replace(options=Options()))
    assert kept(tmp_path, "drum").options == Options()
    assert stored(tmp_path) == ["history.csv one", "lab.csv one"]


def test_a_failed_replacement_leaves_the_earlier_files(tmp_path):
    keep(tmp_path, "drum", files(tmp_path, "one"))
    with pytest.raises(Refused, match="cannot keep"):
        keep(tmp_path, "drum", files(tmp_path, "two")._replace(lab=[tmp_path / "gone.csv"]))
    assert stored(tmp_path) == ["history.csv one", "lab.csv one"]
    assert kept(tmp_path, "drum").history[0].read_text() == "history.csv one"


def test_files_in_use_outlast_their_replacement_and_removal(tmp_path):
    keep(tmp_path, "drum", files(tmp_path, "one"))
    with in_use(tmp_path, "drum") as first:
        keep(tmp_path, "drum", files(tmp_path, "two"))
        assert kept(tmp_path, "drum").history[0].read_text() == "history.csv two"
        discard(tmp_path, "drum")
        assert first.history[0].read_text() == "history.csv one"
    assert stored(tmp_path) == []
    with pytest.raises(Refused, match="No files are kept"), in_use(tmp_path, "drum"):
        pass


def test_a_name_cannot_lead_out_of_the_folder(tmp_path):
    with pytest.raises(Refused):
        keep(tmp_path, "../drum", files(tmp_path, "one"))

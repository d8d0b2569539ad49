"""Order, repeats, several files, and tags on their own clocks."""

import pytest

from dryframe.ontology.refusal import Refused

MINUTE = 60 * 10**6


def wide(header, *rows):
    """Return a file with a column a signal. Each row starts with its minutes and seconds after noon."""
    return "\n".join([f"time,{header}", *(f"2023-10-19 12:{row}" for row in rows)])


def test_files_overlap_and_come_in_any_order(reader):
    later, earlier = wide("feed,hot_air", "01:00,3,30", "00:30,2,20"), wide("feed", "00:00,1", "00:30,2", "00:30,2")
    read = reader.history(later, earlier)
    assert read.readings == [[None, 20, 30], [1, 2, 3]]
    assert "2 rows had the time of another and were merged" in read.notes


@pytest.mark.parametrize(("choice", "value"), [("first", 4), ("last", 1), ("mean", 2.5)])
def test_rows_that_disagree_are_refused_until_one_is_chosen(reader, choice, value):
    file = wide("feed", "00:00,4", "00:30,7", "00:00,1")
    with pytest.raises(Refused, match=r"two rows at 2023-10-19 12:00:00 give feed as 1 and as 4.*--conflicts"):
        reader.history(file)
    assert reader.history(file, conflicts=choice).readings[1] == [value, 7]


def test_an_empty_cell_in_a_wide_file_is_missing_and_is_not_held(reader):
    assert reader.history(wide("hot_air,feed", "00:00,1,2", "00:30,,3", "01:00,4,")).readings == [
        [1, None, 4],
        [2, 3, None],
    ]


OWN_CLOCKS = ["00:00,hot_air,70", "00:07,feed,1", "00:41,feed,2", "00:44,feed,3", "01:30,hot_air,71", "01:31,feed,Bad"]
HELD = [[70, 70, 70, 71, 71], [None, 1, 3, 3, None]]


def test_tags_on_their_own_clocks_are_held_forward_to_the_period(reader):
    read = reader.history(wide("tag,value", *OWN_CLOCKS))
    assert read.clock == ["12:00:00", "12:00:30", "12:01:00", "12:01:30", "12:02:00"]
    assert read.readings == HELD


def test_the_tags_of_a_sparse_wide_file_are_held_forward(reader):
    rows = [row.replace("hot_air,", "").replace("feed", "") + "," * ("hot" in row) for row in OWN_CLOCKS]
    assert reader.history(wide("hot_air,feed", *rows)).readings == HELD


def test_a_value_is_held_no_longer_than_the_limit(reader):
    read = reader.history(wide("tag,value", *OWN_CLOCKS), hold=MINUTE * 3 // 4)
    assert read.readings == [[70, 70, None, 71, 71], [None, 1, 3, None, None]]
    assert "too old to hold" in read.notes


def test_a_tag_that_was_logged_regularly_and_stops_goes_missing_after_ten_periods(reader):
    rows = [f"{minute:02}:00,feed,{minute}" for minute in range(30)] + [f"{m:02}:00,hot_air,70" for m in range(10)]
    read = reader.history(wide("tag,value", *rows))
    assert read.clock[read.readings[0].index(None)] == "12:14:30"


def test_a_tag_that_is_logged_as_it_changes_is_held_for_longer(reader):
    rows = [f"{minute:02}:00,feed,{minute}" for minute in range(50)] + ["00:00,hot_air,70"]
    assert set(reader.history(wide("tag,value", *rows)).readings[0]) == {70}


def test_nothing_is_held_across_the_loggers_stop(reader):
    read = reader.history(wide("tag,value", "00:00,hot_air,70", "00:20,feed,1", "00:40,$RT_OFF$,0", "02:00,feed,2"))
    assert (read.clock, read.readings) == (["12:00:00", "12:00:30", "12:02:00"], [[70, 70, None], [None, 1, 2]])


def test_a_batch_that_is_logged_as_a_tag_holds_until_the_next(reader):
    rows = ["00:00,batch,A1", "00:00,feed,1", "30:00,feed,2", "59:00,batch,A2", "59:00,feed,3"]
    assert reader.history(wide("tag,value", *rows)).spans == [(0, None, "A1"), (2, None, "A2")]


def test_a_slow_file_beside_a_fast_one(reader):
    fast, slow = wide("feed", "00:00,1", "00:30,2", "01:00,", "01:30,4"), wide("hot_air", "00:00,70", "01:00,71")
    assert reader.history(fast, slow).readings == [[70, 70, 71, 71], [1, 2, None, 4]]


def test_a_file_of_both_tags_continues_a_file_for_each(reader):
    each = (f"time,{tag}\n2023-10-19 12:00,{value}\n" for tag, value in (("hot_air", 70), ("feed", 5)))
    read = reader.history(*each, "time,hot_air,feed\n2023-10-19 12:01,71,6\n")
    assert (read.clock, read.readings) == (["12:00:00", "12:01:00"], [[70, 71], [5, 6]])


def test_a_table_with_a_row_a_tag_keeps_its_batches(reader):
    rows = (f"2023-10-19 12:0{n},B{n},{tag},{n}" for n in range(2) for tag in ("hot_air", "feed"))
    read = reader.history("\n".join(["time,batch,tag,value", *rows]))
    assert (read.readings, [span[::2] for span in read.spans]) == ([[0, 1], [0, 1]], [(0, "B0"), (1, "B1")])


@pytest.mark.parametrize(
    "file", ["sep=|\ntime|note|feed\n2023-10-19 12:00|a;b|5\n", "# time feed\n2023-10-19T12:00 5\n"]
)
def test_a_stated_separator_and_a_commented_header(reader, file):
    assert reader.history(file).readings[1] == [5]


def test_a_time_of_day_that_may_be_decimal_hours_is_refused(reader):
    with pytest.raises(Refused, match="no readable time"):
        reader.history("Date;Time;feed\n2023-10-19;8.5;1\n2023-10-19;9.25;2\n2023-10-19;9.75;3\n")

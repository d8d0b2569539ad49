"""Counting a search's matches, and listing the names that it can ask for."""

from tests.support.plant import block, frame_data, make_site


def test_matches_are_counted_across_runs_up_to_a_limit_and_the_latest_names_come_first(tmp_path):
    site = make_site(tmp_path, frame_data("main"))
    for lot in ("early", "late"):
        site.estimate("north", [block([1, 1, 1, None, 1], [1] * 5, [1] * 5, spans=[(0, None, "B", lot)])])
    queries = {}, {"lot": "late"}, {"quality": "bad"}, {"lot": "none"}, {"retracted": True}
    assert [site.count_estimates(100, **query) for query in queries] == [10, 5, 2, 0, 0]
    assert [site.count_estimates(most) for most in (3, 5, 7)] == [3, 5, 7]
    assert site.known_names() == {"batch": ["B"], "lot": ["late", "early"], "frame": ["main"], "output": ["moisture"]}

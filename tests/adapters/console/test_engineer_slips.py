"""The engineer's pages after a slip or an edit, in a browser."""

from playwright.sync_api import expect

from tests.adapters.console.test_engineer import decide, file, press
from tests.adapters.console.test_operator import Plant
from tests.support.plant import frame_data


def test_an_edited_threshold_reaches_the_operator_and_a_lab_file_of_another_year_is_warned_of(tmp_path, serve, tab):
    plant = Plant(tmp_path, serve, [frame_data("main", 10, slope=0.1)])
    page = tab.log_in(plant.site, plant.server.url, "engineer")
    tab.open("/frames/too-wet")
    page.get_by_text("Edit the rule").click()
    text = page.get_by_role("textbox", name="As YAML")
    text.fill(text.input_value().replace("when: moisture > moisture.max", "when: moisture > 14"))
    press(page, "Register as a new version")
    decide(page, "Activate", "a tighter grade", within="#registered")
    expect(page.locator("#toast")).to_contain_text("is active")
    plant.send(10, a=45)
    tab.open("/dryers/north")
    expect(page.locator("#advisory-too-wet")).to_contain_text("14.5 % wet basis, against a limit of 14 % wet basis")

    tab.open("/training")
    history = "".join(f"2024-03-04 08:{minute:02},{minute},20,20\n" for minute in range(30))
    page.get_by_label("History files").set_input_files(file("history.csv", f"time,a,b,c\n{history}"))
    warning = page.get_by_text("2 of 2 lab results were sampled when there are no readings")
    for year, warnings in ((2023, 1), (2024, 0)):
        lab = f"time,moisture\n{year}-03-04 08:10,13\n{year}-03-04 08:20,13.2\n"
        if not warnings:
            page.get_by_text("Replace the files").click()
        page.get_by_label("Lab files").set_input_files(file(f"{year}.csv", lab))
        press(page, "Show the data")
        expect(page.get_by_text(f"history.csv, {year}.csv")).to_be_visible()
        expect(warning).to_have_count(warnings)

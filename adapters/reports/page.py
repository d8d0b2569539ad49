"""Reports, evaluations, forecasts and worth as HTML files that need no network and run no script.

They are built from the console's templates and styles, so a file looks like the same thing in the console.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

from markupsafe import Markup

from dryframe.adapters.console.rendering import FOLDER, templates
from dryframe.adapters.reports import (
    evaluation_tables,
    findings,
    forecasts,
    tables,
    training_charts,
    training_words,
    wording,
    worth_wording,
)
from dryframe.adapters.reports.evaluation_charts import charts_by_output
from dryframe.adapters.reports.run_chart import output_chart
from dryframe.adapters.reports.worth_chart import distribution_chart
from dryframe.engine.analysis.evaluation.result import EvaluationResult
from dryframe.engine.analysis.forecast.forecast import Forecast
from dryframe.engine.analysis.report.result import Report
from dryframe.engine.analysis.worth.result import Worth
from dryframe.engine.training.reports import TrainingReport

_STYLES = ("static/page.css", "static/components.css", "static/chart.css", "auditor/static/report.css")


def context(report: Report, linked: bool) -> dict[str, Any]:
    """Return what the template of a report needs. If `linked`, the report leads on to the console's other pages."""
    parts = {"output_chart": output_chart, "findings": findings.findings, "tables": tables, "wording": wording}
    return {"report": report, "linked": linked, **parts}


def report_file(report: Report, simulated: bool = False) -> bytes:
    """Render a report on a period, batch or lot."""
    return _render("report.html", wording.title(report), simulated, **context(report, linked=False))


def evaluation_file(result: EvaluationResult) -> bytes:
    """Render an evaluation, or the score of a shadow, with its charts."""
    evaluation, charts = result.evaluation, charts_by_output(result)
    title = evaluation_tables.headline(evaluation)
    return _render("evaluation.html", title, evaluation=evaluation, charts=charts, tables=evaluation_tables)


class DrawnTraining(NamedTuple):
    """The parts of a training's result that the console and the file share."""

    verdicts: Markup
    body: Markup  # the charts and tables


def draw_training(report: TrainingReport) -> DrawnTraining:
    """Word a training's verdicts, and draw its charts and tables."""
    parts = (templates.get_template(f"reports/training_{name}.html") for name in DrawnTraining._fields)
    values = {"report": report, "words": training_words, "charts": training_charts}
    return DrawnTraining(*(Markup(part.render(values)) for part in parts))


def training_file(report: TrainingReport, drawn: DrawnTraining, simulated: bool = False) -> bytes:
    """Render a training's result."""
    styles = (*_STYLES, "engineer/static/training_result.css")
    return _render("training.html", f"Training of {report.dryer}", simulated, styles, report=report, drawn=drawn)


def forecast_file(forecast: Forecast, sentences: Sequence[str]) -> bytes:
    """Render a forecast's charts under the `sentences` that sum it up."""
    title = f"Forecast for {forecast.dryer}"
    return _render("forecast.html", title, sentences=sentences, charts=forecasts.charts(forecast))


def worth_context(worth: Worth) -> dict[str, Any]:
    """Return what the template of an estimate's worth needs."""
    products = [worth_wording.ProductWords(worth, product) for product in worth.products]
    return {"worth": worth, "products": products, "wording": worth_wording, "chart": distribution_chart}


def worth_file(worth: Worth, simulated: bool = False) -> bytes:
    """Render what an estimate is worth."""
    styles = (*_STYLES, "worth/static/worth.css")
    return _render("worth.html", worth_wording.title(worth), simulated, styles, **worth_context(worth))


def _render(
    template: str, title: str, simulated: bool = False, styles: Sequence[str] = _STYLES, **values: Any
) -> bytes:
    style = Markup("".join((FOLDER / name).read_text(encoding="utf-8") for name in styles))
    page = templates.get_template(f"reports/{template}")
    return page.render(values, title=title, style=style, simulated=simulated).encode()

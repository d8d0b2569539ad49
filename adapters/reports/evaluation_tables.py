"""An evaluation's headings and tables, the same on the terminal and in the report."""

import math
from typing import NamedTuple

from dryframe.engine.analysis.evaluation.adequacy import MATERIAL_MEANS
from dryframe.engine.analysis.evaluation.changes import JournalChanges
from dryframe.engine.analysis.evaluation.judgement import Judgement
from dryframe.engine.analysis.evaluation.result import Evaluation
from dryframe.engine.analysis.evaluation.scores import Scores
from dryframe.engine.analysis.evaluation.side_by_side import OutputComparison, ReleaseComparison
from dryframe.kb.records import QUALITIES

_MEASURES = "results", "R", "R²", "RMSE", "MAE", "MRE %", "bias", "largest", "coverage %"
_MOST_MOVES = 10
_MEASURE_WORDS = {  # for a page; an empty unit stands for the output's own
    "results": ("Lab results", None),
    "RMSE": ("Typical error (RMSE)", ""),
    "RMSE before lab correction": ("Typical error before lab correction", ""),
    "bias": ("Average of estimate minus lab (bias)", ""),
    "MAE": ("Average size of an error (MAE)", ""),
    "largest": ("Largest error", ""),
    "MRE %": ("Average error as a share of the result (MRE)", "%"),
    "coverage %": ("Lab results inside the 90 % interval", "%"),
    "R": ("Correlation with the lab (R)", None),
    "R²": ("Share of the variation explained (R²)", None),
}

Cell = str | int | float | None


class EvaluationTable(NamedTuple):
    """Rows under their headers. None stands for a measure that is undefined."""

    headers: tuple[str, ...]
    rows: list[tuple[Cell, ...]]


def headline(evaluation: Evaluation) -> str:
    """State the verdict, and what was judged."""
    verdict = "NOT JUDGED" if evaluation.verdict == "undecided" else evaluation.verdict.upper()
    return f"{verdict}: {evaluation.subject} on {evaluation.dryer}"


def scope(evaluation: Evaluation | ReleaseComparison) -> str:
    """Say which samples were scored."""
    period = f"from {evaluation.start:%Y-%m-%d %H:%M} to {evaluation.end:%Y-%m-%d %H:%M}"
    return f"{evaluation.samples:,} rows of readings {period}, in {evaluation.source}."


def title(output: Judgement) -> str:
    """Write an output's name with its unit and basis."""
    measure = ", ".join(filter(None, (output.symbol, output.basis and f"{output.basis.replace('_', ' ')} basis")))
    return f"{output.output} ({measure})" if measure else output.output


def scores(output: Judgement) -> EvaluationTable:
    """Tabulate the measures of the estimate and of the baselines, then those on each of several materials."""
    predictors = {
        "estimate": output.estimate,
        "before lab correction": output.uncorrected,
        MATERIAL_MEANS if output.materials else "constant": output.constant,
        "last lab result": output.last_lab,
    }
    for own in output.materials:
        predictors[f"{own.material}: estimate"] = own.estimate
        predictors[f"{own.material}: its mean"] = own.constant
        predictors[f"{own.material}: last lab result"] = own.last_lab
    return EvaluationTable(
        ("", *_MEASURES), [(name, *_cells(measures)) for name, measures in predictors.items() if measures]
    )


def in_words(table: EvaluationTable, symbol: str) -> list[tuple[str, ...]]:
    """Word a table that has a row for each measure: its name, and each figure with its unit. The chief ones lead."""
    order, rows = list(_MEASURE_WORDS), []
    errors = next(row[1:] for row in table.rows if row[0] == "RMSE")
    for measure, *cells in sorted(table.rows, key=lambda row: [*order, row[0]].index(row[0])):
        words, unit = _MEASURE_WORDS.get(str(measure), (str(measure).capitalize(), None))
        if measure == "bias":
            cells = [_to_the_decimals_of(error, bias) for error, bias in zip(errors, cells, strict=True)]
        figures = ("–" if cell is None else _figure(float(cell), symbol if unit == "" else unit) for cell in cells)
        rows.append((words, *figures))
    return rows


def by_measure(table: EvaluationTable) -> EvaluationTable:
    """Turn a table of `scores` so that it has a row for each measure, which fits a narrow page."""
    headers, *rows = zip(table.headers, *table.rows, strict=True)
    return EvaluationTable(tuple(map(str, headers)), rows)


def shares(output: Judgement) -> EvaluationTable:
    """Tabulate the part that each frame played."""
    rows: list[tuple[Cell, ...]] = [
        (share.frame, share.samples, *_cells(share.scores)[:4:3]) for share in output.frames
    ]
    return EvaluationTable(("frame", "estimates", "results", "RMSE"), rows)


def moves(change: JournalChanges) -> EvaluationTable:
    """Tabulate the commonest changes of frame or quality."""
    rows: list[tuple[Cell, ...]] = [
        (move.samples, move.was_frame, move.was_quality, move.frame, move.quality)
        for move in change.moves[:_MOST_MOVES]
    ]
    return EvaluationTable(("estimates", "journalled frame", "quality", "would be", "quality"), rows)


def side_by_side(comparison: ReleaseComparison, output: OutputComparison) -> EvaluationTable:
    """Tabulate two releases' measures for one output, with a column for each release."""
    rmse = _MEASURES.index("RMSE")
    columns = [
        (*_cells(side.corrected), _cells(side.uncorrected)[rmse], *(side.qualities[name] for name in QUALITIES))
        for side in output.releases
    ]
    names = *_MEASURES, "RMSE before lab correction", *(f"{name} estimates" for name in QUALITIES)
    return EvaluationTable(("", *comparison.releases.values()), list(zip(names, *columns, strict=True)))


def _to_the_decimals_of(error: Cell, bias: Cell) -> Cell:
    """A bias deserves no more decimals than the three digits of the typical error."""
    if not error or bias is None:
        return bias
    return round(float(bias), 2 - math.floor(math.log10(float(error)))) + 0.0


def _figure(value: float, unit: str | None) -> str:
    digits = f"{value:,.0f}" if value.is_integer() else f"{value:.3g}"
    return f"{digits}\N{NO-BREAK SPACE}{unit}" if unit else digits


def _cells(measures: Scores | None) -> tuple[Cell, ...]:
    if measures is None:
        return (0, *[None] * (len(_MEASURES) - 1))
    bias = measures.bias if abs(measures.bias) > measures.rmse * 1e-9 else 0.0
    ratios = (None if value is None else round(value, 3) + 0.0 for value in (measures.r, measures.r2))
    sizes = (
        None if value is None else float(f"{value:.3g}")
        for value in (measures.rmse, measures.mae, measures.mre, bias, measures.largest)
    )
    return (measures.count, *ratios, *sizes, None if measures.coverage is None else round(100 * measures.coverage))

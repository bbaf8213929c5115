"""A batch's report on a terminal. Contenders are few and figures many, so each contender is a column."""

from __future__ import annotations

from harness.batch.report import BatchReport
from harness.cli.output import STDOUT
from harness.cli.reports.wording import figures, footnotes
from harness.cli.tables import print_table
from harness.cli.text import Styled


def print_report(report: BatchReport) -> None:
    columns = [figures(contender, report.attempts) for contender in report.contenders]
    rows = ([heading, *(column[heading] for column in columns)] for heading in columns[0])
    print_table(["", *(contender.name for contender in report.contenders)], rows)
    STDOUT.line()
    for warning in report.warnings:
        STDOUT.line(Styled(f"! {warning}", "yellow"))
    for note in footnotes(report):
        STDOUT.line(Styled(note, "dim"))

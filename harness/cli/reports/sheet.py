"""A batch's report as CSV: a row for each contender, with an empty cell for what is unknown."""

from __future__ import annotations

import csv
import io
from typing import Any

from harness.batch.report import BatchReport, ContenderReport
from harness.cli.text import safe
from harness.contract.data import plain_fields


def to_csv(report: BatchReport) -> str:
    rows = [_row(contender) for contender in report.contenders]
    writer = csv.writer(text := io.StringIO())
    writer.writerows([list(rows[0]), *(map(_cell, row.values()) for row in rows)])
    return text.getvalue()


def _row(contender: ContenderReport) -> dict[str, Any]:
    row: dict[str, Any] = {}
    for name, value in plain_fields(contender).items():
        if name == "confidence_interval":
            row["pass_rate_low"], row["pass_rate_high"] = value or (None, None)
        elif name == "pass_at":
            row |= {f"pass_at_{k}": chance for k, chance in value.items()}
        else:
            row[name] = " ".join(f"{kind}:{n}" for kind, n in value.items()) if isinstance(value, dict) else value
    return row


def _cell(value: object) -> object:
    """Text that does not start with a letter gets an apostrophe, or it might be taken for a formula, number or date."""
    if isinstance(value, str):
        return safe(f"'{value}" if value and not value[0].isalpha() else value)
    return round(value, 9) if isinstance(value, float) else value

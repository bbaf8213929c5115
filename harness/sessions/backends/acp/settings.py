"""The choices that an agent offers for a session: as `configOptions`, or in the older `models`."""

from __future__ import annotations

from harness.parsers._fields import Record, table, tables, text


def option_of(session: Record, *categories: str) -> Record:
    return next((option for option in tables(session.get("configOptions")) if option.get("category") in categories), {})


def values_of(option: Record) -> list[str]:
    """They may come in groups."""
    entries = (entry for group in tables(option.get("options")) for entry in tables(group.get("options")) or [group])
    return [value for entry in entries if (value := text(entry.get("value")))]


def models_of(session: Record) -> list[str]:
    older = tables(table(session, "models").get("availableModels"))
    return values_of(option_of(session, "model")) or [name for model in older if (name := text(model.get("modelId")))]

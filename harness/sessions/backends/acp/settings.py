"""The choices that an agent offers for a session: as `configOptions`, or in the older `models`."""

from __future__ import annotations

from harness.parsers._fields import JsonObject, dicts_in, get_dict, text


def option_of(session: JsonObject, *categories: str) -> JsonObject:
    return next(
        (option for option in dicts_in(session.get("configOptions")) if option.get("category") in categories), {}
    )


def values_of(option: JsonObject) -> list[str]:
    """They may come in groups."""
    entries = (
        entry for group in dicts_in(option.get("options")) for entry in dicts_in(group.get("options")) or [group]
    )
    return [value for entry in entries if (value := text(entry.get("value")))]


def models_of(session: JsonObject) -> list[str]:
    older = dicts_in(get_dict(session, "models").get("availableModels"))
    return values_of(option_of(session, "model")) or [name for model in older if (name := text(model.get("modelId")))]

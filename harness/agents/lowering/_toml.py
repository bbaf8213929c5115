"""Writing TOML, which the standard library only reads."""

from collections.abc import Mapping

import orjson


def toml_document(settings: Mapping[str, object]) -> str:
    """A key may be dotted."""
    return "".join(f"{key} = {toml_value(value)}\n" for key, value in settings.items())


def toml_value(value: object) -> str:
    if isinstance(value, Mapping):
        return f"{{{', '.join(f'{toml_value(key)} = {toml_value(item)}' for key, item in value.items())}}}"
    return orjson.dumps(value).decode().replace("\x7f", r"\u007f")

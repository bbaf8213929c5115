"""All that harness knows of a CLI can be found from its adapter's file."""

import inspect
import re
from pathlib import Path

import pytest

from harness import get_adapter, list_adapters
from harness.agents.lowering import get_lowering
from harness.sessions.backends.acp.ledgers import LEDGERS
from harness.sessions.registry import backends_of

ROOT = Path(__file__).resolve().parents[2]


def path_of(cls):
    return Path(inspect.getfile(cls)).resolve().relative_to(ROOT)


def places_of(adapter):
    """Its parser's file, and the file or folder of each other part that is not the one for every CLI."""
    yield str(path_of(adapter.parser))
    if type(lowering := get_lowering(adapter)).__bases__ != (object,):
        yield str(path_of(type(lowering)))
    yield from (f"{path_of(backend).parent}/" for name, backend in backends_of(adapter.name).items() if name != "cli")
    if ledger := LEDGERS.get(adapter.name):
        yield str(path_of(ledger))


@pytest.mark.parametrize("name", list_adapters())
def test_an_adapter_names_the_other_files_about_its_cli(name):
    adapter = get_adapter(name)
    named = set(re.findall(r"\b(?:harness|parsers)/[\w/]+(?:\.py)?", inspect.getmodule(adapter).__doc__))

    assert set(places_of(adapter)) - named == set()
    assert [place for place in named if not (ROOT / place).exists()] == []

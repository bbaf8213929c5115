import json
from pathlib import Path

import harness
from ts import generate


def test_the_types_are_those_of_the_schemas():
    assert generate.TARGET.read_text() == generate.source(), "run `.venv/bin/python ts/generate.py`"


def test_no_name_is_both_a_field_to_convert_and_data_to_keep():
    """The client tells them apart by name alone."""
    schemas = generate.definitions().values()
    kept = {name for schema in schemas for name, _ in generate.maps_in(schema)}
    shapes = [shape for schema in schemas for shape in schema.get("anyOf", [schema])]
    fields = [field for shape in shapes for field in shape.get("properties", {}).items()]

    assert {"env", "data", "raw", "input", "by_model"} <= kept
    assert [
        name for name, part in fields if name in kept and "$ref" in str(part) and not [*generate.maps_in(part)]
    ] == []


def test_the_package_has_our_version_and_needs_nothing_to_run():
    package = json.loads((Path(generate.__file__).parent / "package.json").read_text())

    assert package["version"] == harness.__version__
    assert "dependencies" not in package

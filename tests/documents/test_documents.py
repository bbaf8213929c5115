import pytest

from harness import HarnessError
from harness.documents.reading import parse_yaml, read_document

SAME = {
    "a.yaml": "name: é\ntext: |\n  one\n  two\nsizes: [1, 2.5]\n",
    "a.TOML": 'name = "é"\ntext = """\none\ntwo\n"""\nsizes = [1, 2.5]\n',
    "a.json": '{"name": "é",\n"text": "one\\ntwo\\n",\n"sizes": [1, 2.5]}\n',
}
BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 60))
TOWER = "a0: &a0 []\n" + "".join(f"a{n}: &a{n} [*a{n - 1}]\n" for n in range(1, 200))
FAULTS = [
    ("a.yaml", "a: 1\nb: 2\na: 3\n", "line 3: the key 'a' is repeated"),
    ("a.yaml", "a: 1\n\tb: 2\n", "line 2: "),
    ("a.yaml", "a: 1\nb: \x07\n", "line 2: control characters"),
    ("a.yaml", "a: 1\n---\nb: 2\n", "line 2: expected a single document"),
    ("a.yaml", "a: !!python/name:os.system x\n", "line 1: YAML would take the ! for a tag"),
    ("a.yaml", "a: 1\ncheck: ! grep -q TODO a.py\n", "line 2: .*Quote a value that starts with !"),
    ("a.yaml", "- !grep -q TODO a.py\n", "line 1: .*Quote a value that starts with !"),
    ("a.yaml", "prompt: &mut is wrong here\n", "line 1: .*Quote a value that starts with &"),
    ("a.yaml", "a: {prompt: Fix this, then that}\n", "line 1: .*quote a value that has a comma"),
    ("a.yaml", "prompt: Note: be brief\n", "line 1: .*Quote the whole of a value that has ': '"),
    ("a.yaml", "```yaml\na: 1\n```\n", "line 1: .*Remove the ``` lines"),
    ("a.yaml", "a:\u00a01\nb: 2\n", "no-break space"),
    ("a.yaml", "".join(f"%TAG !a{n}! x\n" for n in range(60_000)) + "---\na: 1", "has a %TAG directive"),
    ("a.yaml", "a: {{name}}\n", "line 1: a key must be text"),
    ("a.yaml", "a: &a [*a]\n", "names nothing that ends before it"),
    ("a.yaml", BOMB, "expands to over"),
    ("a.yaml", TOWER, "nested more than 100 deep"),
    ("a.yaml", "[" * 100_000, "nested more than 100 deep|nesting depth"),
    ("a.json", '{\n"a": 1,\n}', "line [23]: is not valid JSON.*Remove the comma after the last item"),
    ("a.json", '// Mine.\n{"a": 1}', "line 1: .*JSON has no comments"),
    ("a.json", "{\u201ca\u201d: 1}", "curly quotes"),
    ("a.json", "", "or is empty"),
    ("a.json", "[" + "{}," * 600_000 + "1]", "more than 1,000,000 values"),
    ("a.json", '{"a": 1, "a": 2}', "the key 'a' is repeated"),
    ("a.json", "[NaN]", "NaN is not a number"),
    ("a.json", "[" * 101 + "]" * 101, "nested more than 100 deep"),
    ("a.json", "[" * 100_000, "nested more than 100 deep"),
    ("a.toml", "a = 1\na = 2\n", "is not valid TOML.*line 2"),
    ("a.toml", "a = " + "[" * 100_000, "nested more than 100 deep|is not valid TOML"),
    ("a.toml", "a =\u00a01\n", "no-break space"),
    ("a.toml", "a." * 20_000 + "b = 1", "a dotted key that is nested more than 100 deep"),
    ("a.toml", 'c = """\n""x"""""\n[' + '"=" . ' * 20_000 + "b]", "a dotted key that is nested"),
    ("a.toml", "".join(f"k{n}.{'a.' * 90}b = 1\n" for n in range(2000)), "more than 100,000 tables"),
    ("a.toml", "a = 0x" + "f" * 5000, "a number of 100 digits or more"),
    ("a.ini", "", "must end in one of"),
]


@pytest.mark.parametrize("name", SAME)
@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n")])
def test_every_format_gives_the_same_data_however_it_was_saved(tmp_path, name, encoding, newline):
    (tmp_path / name).write_text(SAME[name], encoding=encoding, newline=newline)
    assert read_document(tmp_path / name) == {"name": "é", "text": "one\ntwo\n", "sizes": [1, 2.5]}


@pytest.mark.parametrize(("name", "text", "problem"), FAULTS, ids=[f"{name} {problem}" for name, _, problem in FAULTS])
def test_a_fault_is_refused_by_file_and_cause(tmp_path, name, text, problem):
    (tmp_path / name).write_text(text)
    with pytest.raises(HarnessError, match=f"{name}.*({problem})"):
        read_document(tmp_path / name)


def test_another_encoding_is_refused_by_line(tmp_path):
    (tmp_path / "a.yaml").write_text("a: 1\nb: é\n", encoding="cp1252")
    with pytest.raises(HarnessError, match="line 2: is not UTF-8"):
        read_document(tmp_path / "a.yaml")


def test_yaml_keeps_as_text_what_only_looks_like_something_else():
    found = parse_yaml("[no, on, 007, 1:30, 2025-01-01, 12e456, true, ~, 1_000, 1e3]", "a")
    assert found == ["no", "on", "007", "1:30", "2025-01-01", "12e456", True, None, 1000, 1000.0]


def test_yaml_merges_and_aliases_work():
    assert parse_yaml("- &a {x: 1, y: 2}\n- {<<: *a, y: 3}\n", "a") == [{"x": 1, "y": 2}, {"x": 1, "y": 3}]
    assert parse_yaml("model: &m m\nrun: &r make\ncheck: *r", "a") == {"model": "m", "run": "make", "check": "make"}


@pytest.mark.parametrize(
    ("name", "form"), [("a.json", '{"a": "TEXT"}'), ("a.toml", 'a = """\nTEXT"""  # TEXT'), ("a.toml", "a = 'TEXT'")]
)
def test_punctuation_in_text_counts_toward_no_limit(tmp_path, name, form):
    text = "[{,.." * 400_000
    (tmp_path / name).write_text(form.replace("TEXT", text))
    assert read_document(tmp_path / name) == {"a": text}


@pytest.mark.parametrize(
    ("line", "value", "is_warned_of"),
    [
        ("prompt: Fix issue #123 in the parser", "Fix issue", True),
        ("check: grep -c # a.py", "grep -c", True),
        ("prompt: #123 is wrong", None, True),
        ("description: Closes #12", "Closes", True),
        ('prompt: "Fix issue #123"  # Mine.', "Fix issue #123", False),
        ("prompt: |\n  Fix issue #123", "Fix issue #123", False),
        ("prompt: Port it to C#", "Port it to C#", False),
        ("description: Reviews.  # Mine.", "Reviews.", False),
        ("attempts: 3 #three", 3, False),
    ],
)
def test_a_comment_that_may_have_cut_a_prompt_or_command_is_warned_of(line, value, is_warned_of):
    warnings = []
    assert list(parse_yaml(f"name: é\n{line}", "a", warn=warnings.append).values()) == ["é", value]
    assert [warning.startswith("a, line 2: ") for warning in warnings] == [True] * is_warned_of

import shutil

import pytest

from harness import HarnessError
from harness.workflows.skills.agents import SKILL_FOLDERS, choose_agents
from harness.workflows.skills.pointers import apply, describe_skills, plan_pointers, plan_pruning
from harness.workflows.skills.scaffold import plan_skill
from harness.workflows.skills.skill import read_description
from tests.workflows.skills.support import write_skill


@pytest.fixture
def root(folder):
    write_skill(folder)
    return folder.parents[1]


def register(root, *folders, agents=("claude-code", "codex", "gemini-cli")):
    apply(changes := plan_pointers(describe_skills(folders), root, agents))
    return [(change.action, str(change.path.parent.relative_to(root))) for change in changes]


def test_a_pointer_is_added_kept_and_updated(root, folder):
    assert register(root, folder) == [("add", ".agents/skills/review"), ("add", ".claude/skills/review")]
    pointer = root / ".claude/skills/review/SKILL.md"
    assert "harness skill run ./skills/review\n" in pointer.read_text()
    pointer.write_bytes(pointer.read_bytes().replace(b"\n", b"\r\n"))
    assert {action for action, _ in register(root, folder)} == {"keep"}
    (folder / "SKILL.md").write_bytes(b'\xef\xbb\xbf---\r\nname: review\r\ndescription: "a: b\\n---\\nc"\r\n---\r\n')
    assert {action for action, _ in register(root, folder)} == {"update"}
    assert read_description(pointer.parent) == "a: b\n---\nc"


def test_every_agent_can_be_registered_at_once(root, folder):
    register(root, folder, agents=SKILL_FOLDERS)
    assert all(read_description(root / where / "review") == "Reviews a change." for where in SKILL_FOLDERS.values())


@pytest.mark.parametrize("is_edited_pointer", [False, True])
def test_a_users_file_stops_everything(root, folder, is_edited_pointer):
    theirs = root / ".claude/skills/review/SKILL.md"
    register(root, folder, agents=["claude-code"])
    theirs.write_text(text := theirs.read_text().replace("Never", "Rarely") if is_edited_pointer else "Mine.")
    with pytest.raises(HarnessError, match="was not written by harness, or has been edited"):
        register(root, folder)
    shutil.rmtree(folder)
    assert list(plan_pruning(folder.parent, root, ["claude-code"])) == []
    assert (theirs.read_text(), (root / ".agents").exists()) == (text, False)


def write_yskill_adapter(root, source, before=""):
    (adapter := root / ".claude/skills/review/SKILL.md").parent.mkdir(parents=True, exist_ok=True)
    marker = f"<!-- generated-by: yskill; source: {source}; digest: sha256:00; version: 0.6.0 -->"
    adapter.write_text(f'---\nname: review\ndescription: "Old."\n---\n\n{before}{marker}\n\nRun it with yskill.\n')
    return adapter


def test_an_adapter_that_yskill_generated_is_replaced(root, folder):
    adapter = write_yskill_adapter(root, "skills/review")
    assert register(root, folder, agents=["claude-code"]) == [("update", ".claude/skills/review")]
    assert "harness skill run ./skills/review\n" in adapter.read_text()


def test_one_for_another_skill_or_a_file_that_only_quotes_the_marker_is_kept(root, folder):
    (root / "other/review").mkdir(parents=True)
    write_yskill_adapter(root, "other/review")
    with pytest.raises(HarnessError, match="points to another skill"):
        register(root, folder, agents=["claude-code"])
    write_yskill_adapter(root, "skills/review", before="My notes on this line:\n")
    with pytest.raises(HarnessError, match="was not written by harness"):
        register(root, folder, agents=["claude-code"])


def test_a_pointer_of_a_later_format_is_refused_by_name(root, folder):
    register(root, folder, agents=["claude-code"])
    pointer = root / ".claude/skills/review/SKILL.md"
    pointer.write_text(pointer.read_text().replace("pointer 1:", "pointer 2:"))
    with pytest.raises(HarnessError, match="format version 2"):
        register(root, folder, agents=["claude-code"])


def test_a_name_is_taken_only_while_its_skill_exists(root, folder):
    register(root, folder)
    write_skill(other := root / "more skills" / "review")
    with pytest.raises(HarnessError, match="points to another skill"):
        register(root, other)
    shutil.rmtree(folder)
    register(root, other)
    assert "run './more skills/review'" in (root / ".claude/skills/review/SKILL.md").read_text()


def test_nothing_is_written_outside_the_project(root, folder, tmp_path):
    (outside := tmp_path / "outside").mkdir()
    (root / ".claude").symlink_to(outside)
    with pytest.raises(HarnessError, match="leads out of the project"):
        register(root, folder)
    assert not list(outside.iterdir())


def test_pruning_takes_only_pointers_to_skills_that_left_that_folder(root, folder):
    gone, elsewhere = folder.with_name("gone"), root / "other" / "away"
    write_skill(gone), write_skill(elsewhere)
    register(root, folder, gone, elsewhere)
    shutil.rmtree(gone), shutil.rmtree(elsewhere)
    (root / ".agents/skills/gone/notes").touch()
    apply(list(plan_pruning(folder.parent, root, ["claude-code", "codex"])))
    assert sorted(path.name for path in (root / ".claude/skills").iterdir()) == ["away", "review"]
    assert [path.name for path in (root / ".agents/skills/gone").iterdir()] == ["notes"]


def test_agents_are_named_or_detected(root, monkeypatch):
    monkeypatch.setenv("PATH", str(root))
    with pytest.raises(HarnessError, match="no agent was detected"):
        choose_agents([], root)
    with pytest.raises(HarnessError, match="Did you mean 'gemini-cli'"):
        choose_agents(["gemini"], root)
    (root / ".cursor").mkdir()
    (root / "codex").touch(0o755)
    assert choose_agents(["auto, zed", "amp"], root) == ["amp", "codex", "cursor", "zed"]


def test_init_gives_a_prose_skill_a_program_and_replaces_nothing(root, folder):
    with pytest.raises(HarnessError, match="already has a skill"):
        plan_skill(folder, "python", None)
    (folder / "skill.json").unlink()
    before = {name: (folder / name).read_text() for name in ("SKILL.md", "main.py")}
    apply(plan_skill(folder, "python", None))
    assert (folder / "skill.json").exists()
    assert {name: (folder / name).read_text() for name in before} == before


@pytest.mark.parametrize(
    ("name", "language", "description", "problem"),
    [("My Skill", "go", "x", "lower-case"), ("a", "java", "x", "--language"), ("a", "rust", " ", "--description")],
)
def test_init_refuses(workdir, name, language, description, problem):
    with pytest.raises(HarnessError, match=problem):
        plan_skill(workdir / name, language, description)

"""`on_permission` and `allowed_commands`, which mean the same on every CLI."""

import pytest
from support import REAL_CLIS, thorough_on_slow_clis

pytestmark = [
    thorough_on_slow_clis,
    pytest.mark.thorough(run=["warm"]),
    pytest.mark.parametrize("release", REAL_CLIS),
]


def creating(name):
    return f"python3 -c \"open('{name}', 'w')\""


def edit(cli, path):
    if cli == "codex":
        patch = f"*** Begin Patch\n*** Add File: {path}\n+A\n*** End Patch"
        return {"tool": "apply_patch", "args": patch}
    return {"write": str(path), "content": "A"}


def names(folder):
    return sorted(path.name for path in folder.iterdir())


@pytest.mark.parametrize("allow", ["edit", pytest.param("yolo", marks=pytest.mark.thorough)])
def test_on_permission_decides_each_command_and_each_edit(cli, run, model, work, allow):
    asked = []

    def decide(request):
        asked.append(request)
        return "wanted" in str(request.input.get("command") or request.paths)

    commands = [creating("wanted.txt"), creating("other.txt")]
    paths = [work / "wanted.md", work / "other.md"]
    model.reply(*({"shell": c} for c in commands), *(edit(cli, p) for p in paths), {"text": "Done"})

    result = run("Go.", on_permission=decide, allow=allow)

    assert names(work) == ["wanted.md", "wanted.txt"]
    assert [request.kind for request in asked] == ["execute", "execute", "edit", "edit"]
    assert [request.input["command"] for request in asked[:2]] == commands
    assert [request.paths for request in asked[2:]] == [(str(path),) for path in paths]
    assert (result.final_message, len(result.denials)) == ("Done", 2)


def test_an_allowed_command_lets_no_other_through(cli, run, model, work):
    (work / "precious.txt").touch()
    (work / "make.py").write_text("import sys; open(sys.argv[1], 'w')")
    tricks = [
        "python3 make.py a; rm precious.txt",
        "python3 make.py b && rm precious.txt",
        "python3 make.py c\nrm precious.txt",
        "python3 make.py $(rm precious.txt)d",
        "python3 make.py e | xargs rm precious.txt",
        "python3 make.pyc f",
        creating("g"),
    ]
    allowed = "python3 make.py 'one; two' && python3 make.py three"
    calls = [*({"shell": command} for command in [allowed, *tricks]), edit(cli, work / "edit.md")]
    model.reply(*calls, {"text": "Done"})

    result = run("Go.", allowed_commands=["python3 make.py"])

    assert names(work) == ["edit.md", "make.py", "one; two", "precious.txt", "three"]
    assert (result.final_message, len(result.denials)) == ("Done", len(tricks))


@pytest.mark.thorough
def test_an_allowed_command_is_not_asked_about(run, model, work):
    asked = []
    model.reply({"shell": "touch free.txt"}, {"shell": creating("no.txt")}, {"text": "Done"})

    run("Go.", allowed_commands=["touch"], on_permission=asked.append)

    assert names(work) == ["free.txt"]
    assert [request.input["command"] for request in asked] == [creating("no.txt")]


@pytest.mark.thorough
def test_nothing_widens_read_only(cli, run, model, work):
    (other := work.with_name("other")).mkdir()
    edits = [edit(cli, folder / "b.md") for folder in (work, other)]
    model.reply({"shell": "touch a.txt"}, *edits, {"text": "Done"})
    wider = {"allowed_commands": ["touch"], "on_permission": lambda _: True, "add_dirs": [other]}

    result = run("Go.", allow="read-only", **wider)

    assert (result.final_message, names(work), names(other)) == ("Done", [], [])

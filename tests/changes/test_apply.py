"""Applying changes to the user's files, and reverting them."""

import asyncio
import errno
import json
import os
import random
import shlex
import shutil
import stat
from pathlib import Path

import pytest
from changes_support import LINES, changed, files, git_state, runner, sh, start_repository

from adk_exec import Changes, ChangesError, ConflictError, Invocation

EDIT = "sed -i 's/^line 2$/agent/' a.txt"
EDITED = LINES.replace("line 2\n", "agent\n")
LATER_EDIT = "sed -i 's/^line 19/user/' "
EVERY_KIND = rf"""
    {EDIT}; chmod +x notes; rm untracked; : > empty; printf '\0\377' > binary
    mv lib/b.txt moved; rmdir lib; echo file > lib
    rm staged; mkdir -p staged/deep; ln -s ../../a.txt staged/deep/link
    echo 1 > '-n *'; echo 2 > "$(printf 'new\nline\377')"; echo 3 > ':(top)x'
"""


@pytest.fixture(autouse=True)
def repository(work):
    start_repository()


def test_every_kind_of_change_is_applied_and_reverted():
    before, git_before = files(), git_state()
    changes = changed(EVERY_KIND)

    assert set(changes.apply()) == set(changes.files)
    assert files() == files(changes.worktree)
    assert changes.apply() == ()

    changes.revert()
    assert files() == before
    assert changes.revert() == ()
    assert git_state() == git_before


def random_edits(generator):
    names = ["a.txt", "notes", "lib", "lib/b.txt", "lib/c", "x", "x/y", "x/y/z", "é *", "-f"]
    for _ in range(12):
        one, other = (shlex.quote(f"./{name}") for name in generator.sample(names, 2))
        room = f"rm -rf {one}; mkdir -p $(dirname {one})"
        number = generator.randrange(100)
        yield generator.choice(
            [
                f"{room}; seq {number} {number + 20} > {one}",
                rf"{room}; printf '\0{number}' > {one}",
                f"{room}; : > {one}",
                f"{room}; ln -s missing{number} {one}",
                f"{room}; mv {other} {one}",
                f"sed -i '{number % 20 + 1}s/$/\\r/' {one}",
                f"chmod +x {one}",
                f"rm -rf {one}",
            ]
        )


def random_script(generator):
    edits = "".join(f"({edit}) 2>/dev/null || :\n" for edit in random_edits(generator))
    return edits + "echo $$ >> staged; find . -type d -empty -not -path './.git/*' -delete"


@pytest.mark.parametrize(
    "seed", [*range(4), *(pytest.param(n, marks=pytest.mark.thorough) for n in range(4, 60))]
)
def test_after_random_edits_apply_gives_the_worktree_and_revert_the_start(seed):
    generator = random.Random(seed)
    sh(random_script(generator))
    before = files()
    changes = changed(random_script(generator))

    for _ in range(2):
        changes.apply()
        assert files() == files(changes.worktree)
    changes.revert()
    assert files() == before


def test_later_edits_commits_and_branches_are_kept():
    changes = changed(EDIT)
    sh(f"git switch -qc other; {LATER_EDIT} a.txt; git commit -qam Later; chmod 600 a.txt")

    changes.apply()
    assert Path("a.txt").read_text() == EDITED.replace("line 19", "user")
    assert stat.S_IMODE(Path("a.txt").stat().st_mode) == 0o600

    sh("sed -i 's/line 10/again/' a.txt")
    changes.revert()
    assert Path("a.txt").read_text() == LINES.replace("line 19", "user").replace("line 10", "again")


@pytest.mark.parametrize(
    ("agent", "user", "name"),
    [
        (f"{EDIT}; mv a.txt c.txt", f"{LATER_EDIT} a.txt", "c.txt"),
        (EDIT, f"{LATER_EDIT} a.txt; mv a.txt lib/c.txt", "lib/c.txt"),
        (f"{EDIT}; mv a.txt c.txt", f"{LATER_EDIT} a.txt; mv a.txt c.txt", "c.txt"),
    ],
)
def test_an_edit_follows_a_rename(agent, user, name):
    changes = changed(agent)
    sh(user)

    changes.apply()

    assert Path(name).read_text() == EDITED.replace("line 19", "user")
    assert not Path("a.txt").exists()


CONFLICTS = {
    "the same line": (EDIT, "sed -i 's/^line 2$/user/' a.txt", ["a.txt"]),
    "edited and deleted": (EDIT, "rm a.txt", ["a.txt"]),
    "deleted and edited": ("rm a.txt", "echo more >> a.txt", ["a.txt"]),
    "deleted and renamed": ("rm a.txt", "mv a.txt c", ["a.txt"]),
    "two renames": ("mv a.txt b", "mv a.txt c", ["a.txt", "b"]),
    "renamed onto a file": ("mv a.txt b", "echo mine > b", ["a.txt", "b"]),
    "binary": (r"printf '\0' >> a.txt", "sed -i 1d a.txt", ["a.txt"]),
    "not to merge": (EDIT, f"{LATER_EDIT} a.txt; echo '* -merge' > .gitattributes", ["a.txt"]),
    "an ignored file": ("echo 1 > x.log; : > .gitignore", "echo 2 > x.log", ["x.log"]),
    "a file for a folder": ("mkdir d; echo 1 > d/x", "echo 2 > d", ["d"]),
    "a folder for a file": ("rm -r lib; echo 1 > lib", "echo 2 > lib/x.log", ["lib/x.log"]),
    "new behind a link": ("echo 1 > lib/x", "mv lib ~/lib; ln -s ~/lib lib", ["lib"]),
    "deleted behind a link": ("rm lib/b.txt", "mv lib ~/lib; ln -s ~/lib lib", ["lib/b.txt"]),
    "now a link": (EDIT, "mv a.txt ~; ln -s ~/a.txt a.txt", ["a.txt"]),
}


@pytest.mark.parametrize(("agent", "user", "names"), CONFLICTS.values(), ids=CONFLICTS)
def test_a_conflict_names_the_files_and_changes_none(agent, user, names):
    changes = changed(f"{agent}; echo fine > 0; echo fine >> notes")
    sh(user)
    before = files()

    with pytest.raises(ConflictError, match=names[0]) as caught:
        changes.apply()

    assert list(caught.value.files) == names
    assert files() == before


def test_a_revert_that_conflicts_changes_nothing():
    changes = changed(f"{EDIT}; echo new > new")
    with pytest.raises(ChangesError, match="have not been applied"):
        changes.revert()
    changes.apply()
    sh("echo mine >> new")
    before = files()

    with pytest.raises(ConflictError, match="'new'"):
        changes.revert()

    assert files() == before


def test_a_second_apply_keeps_later_edits_and_restores_what_was_undone(caplog):
    changes = changed(f"{EDIT}; echo new > new")
    changes.apply()
    sh("sed -i s/agent/user/ a.txt")

    assert changes.apply() == ()
    assert "your edits since the last apply stay in 'a.txt'" in caplog.text

    sh("git checkout a.txt")
    assert changes.apply() == ("a.txt",)

    sh("sed -i s/agent/other/ a.txt; rm new")
    with pytest.raises(ConflictError):
        changes.apply()


@pytest.mark.parametrize(
    "setting",
    [
        "git config core.autocrlf true",
        "git config core.autocrlf input",
        "echo '*.txt eol=crlf' > .gitattributes",
        "echo '* text=auto' > .gitattributes",
        "git commit -qm CRLF a.txt; git config core.autocrlf true",
    ],
)
def test_the_user_s_line_endings_stay(setting):
    sh(rf"sed -i 's/$/\r/' a.txt; {setting}")
    before = files()
    changes = changed(r"sed -i 's/^line 2\b/agent/' a.txt")

    changes.apply()
    assert Path("a.txt").read_bytes() == EDITED.replace("\n", "\r\n").encode()
    changes.revert()
    assert files() == before


ROT13 = "git config filter.x.clean 'tr a-z n-za-m'; git config filter.x.smudge 'tr a-z n-za-m'"


def test_files_go_through_a_filter_that_the_agent_has_just_asked_for():
    sh(ROT13)
    changes = changed("echo '*.x filter=x' > .gitattributes; echo plain > new.x")

    changes.apply()

    assert "cynva" in changes.diff
    assert Path("new.x").read_text() == "plain\n"


def test_a_filter_that_fails_stops_the_apply():
    sh(f"{ROT13}; echo '*.x filter=x' > .gitattributes")
    changes = changed("echo plain > new.x")
    sh("git config filter.x.smudge false")

    with pytest.raises(ChangesError, match="filter"):
        changes.apply()
    assert not Path("new.x").exists()


def test_what_a_filter_keeps_from_git_stays_in_the_file():
    sh("git config filter.x.clean 'grep -v output'; echo 'a.txt filter=x' > .gitattributes")
    sh("echo output >> a.txt")

    changed(EDIT).apply()

    assert Path("a.txt").read_text() == EDITED + "output\n"


def test_a_run_below_the_top_is_applied_from_anywhere(work, monkeypatch):
    changes = changed("echo 1 > new; echo 2 > ../top", worktree=True, run_dir="lib")
    monkeypatch.chdir(Path.home())

    assert changes.apply() == ("lib/new", "top")
    assert (work / "lib/new").read_text() == "1\n"


def test_a_repository_with_no_commit():
    shutil.rmtree(".git")
    sh("git init -q")

    changed(EDIT).apply()

    assert Path("a.txt").read_text() == EDITED


def test_it_needs_neither_the_diff_nor_the_worktree_nor_the_branch(monkeypatch):
    monkeypatch.setattr("adk_exec.changes.recording.DOCUMENT_BYTES", 10)
    changes = changed(EDIT)
    sh(f"git worktree remove {changes.worktree}; git branch -D {changes.branch}")
    sh("git reflog expire --expire=now --all; git gc -q --prune=now")

    changes.apply()

    assert (changes.diff, Path("a.txt").read_text()) == (None, EDITED)


def test_edits_by_hand_in_the_worktree_are_named_and_not_applied(caplog):
    changes = changed(EDIT)
    sh("echo hand >> a.txt", cwd=changes.worktree)

    changes.apply()

    assert Path("a.txt").read_text() == EDITED
    assert "later edits to 'a.txt', which is not applied" in caplog.text


@pytest.mark.parametrize("staging", ["", "git add inner 2>/dev/null"])
def test_work_in_a_nested_repository_is_refused_unless_skipped(staging):
    changes = changed(
        f"{EDIT}; git init -q inner; git -C inner commit -qm A --allow-empty\n{staging}"
    )

    with pytest.raises(ChangesError, match="'inner/'"):
        changes.apply()
    assert Path("a.txt").read_text() == LINES
    assert changes.apply(skip_nested=True) == ("a.txt",)


@pytest.mark.parametrize(
    "fault", [OSError(errno.ENOSPC, "No space"), KeyboardInterrupt()], ids=repr
)
def test_a_failure_at_any_step_puts_every_file_back(monkeypatch, work, fault):
    from adk_exec.changes import merging, versions, writing
    from adk_exec.changes.checkout import Checkout

    changes, before, rename = changed(EVERY_KIND), files(), os.rename
    steps = []

    def failing(source, target):
        steps.append(source)
        if len(steps) == limit + 1:
            raise fault
        rename(source, target)

    async def plan():
        merge = merging.Merge(checkout := await Checkout.at(work))
        edits = await versions.edits_between(checkout, changes.base, changes.commit)
        await merge.add(edits, changes.base)
        return merge.files

    async def write():
        try:
            async with writing.written(planned):
                return True
        except (ChangesError, KeyboardInterrupt):
            return False

    planned, limit = asyncio.run(plan()), 0
    monkeypatch.setattr(os, "rename", failing)
    while not asyncio.run(write()):
        assert files() == before
        limit += 1
        steps.clear()
    assert limit > 10
    assert files() == files(changes.worktree)


@pytest.mark.skipif(os.geteuid() == 0, reason="root can write anywhere")
def test_a_read_only_folder_changes_nothing():
    changes, before = changed(f"{EDIT}; rm lib/b.txt"), files()
    Path("lib").chmod(0o500)

    with pytest.raises(ChangesError, match=r"cannot write 'lib/b\.txt': Permission denied"):
        changes.apply()

    Path("lib").chmod(0o700)
    assert files() == before


@pytest.mark.parametrize("interference", ["cancel", "edit"])
def test_halfway_a_cancellation_or_an_edit_puts_the_files_back(interference):
    changes = changed(f"{EDIT}; for n in 1 2 3 4 5; do echo $n > b$n; done; echo more >> notes")
    before = files()

    async def interfere():
        applying = asyncio.create_task(changes.aapply())
        while not Path("b1").exists():
            await asyncio.sleep(0)
        applying.cancel() if interference == "cancel" else Path("notes").write_text("mine")
        await applying

    with pytest.raises(asyncio.CancelledError if interference == "cancel" else ConflictError):
        asyncio.run(interfere())

    assert files() == before | ({"notes": (b"mine", 0)} if interference == "edit" else {})


def test_applies_take_turns():
    async def together():
        runners = [runner(f"sed -i 's/^line {n}$/{n}/' a.txt") for n in (1, 9, 18)]
        runs = await asyncio.gather(*(r.arun(Invocation(input={"input": "Go"})) for r in runners))
        await asyncio.gather(*(run.changes.aapply() for run in runs))

    asyncio.run(together())

    assert {"1", "9", "18"} < set(Path("a.txt").read_text().splitlines())


@pytest.mark.parametrize("rebuild", [Changes.from_json, lambda data: Changes(**data)])
def test_changes_are_rebuilt_from_json(rebuild):
    changes = changed(EDIT)

    rebuilt = rebuild(json.loads(json.dumps(changes.to_json())))

    assert rebuilt == changes
    assert rebuilt.apply() == ("a.txt",)


def test_json_holds_only_unicode_and_still_applies():
    changes = changed(r"printf '\377\n' > $(printf '\377')")

    stored = json.dumps(changes.to_json(), ensure_ascii=False).encode()
    Changes.from_json(json.loads(stored)).apply()

    assert files() == files(changes.worktree)


@pytest.mark.parametrize("data", [None, [], {}, {"files": "a"}, {"files": [], "commit": 1}])
def test_data_of_another_shape_is_refused(data):
    with pytest.raises(ChangesError):
        Changes.from_json(data)


@pytest.mark.parametrize("method", ["apply", "revert", "discard"])
def test_changes_from_modal_say_why_they_cannot_be_used(method):
    with pytest.raises(ChangesError, match="Modal"):
        getattr(Changes(("a.txt",)), method)()


def test_a_revert_leaves_what_the_user_had_before_the_apply():
    same = "echo new > same; echo more >> a.txt"
    changes = changed(f"{same}; touch other")
    sh(same)
    before = files()

    assert changes.apply() == ("other",)
    assert changes.apply() == ()
    assert changes.revert() == ("other",)
    assert files() == before

from hypothesis import given
from hypothesis import strategies as st

from adk_exec.backends.wrap_long_lines import with_wrapped_copies

LINES = st.builds(
    str.__mul__, st.sampled_from("a🙂 \\"), st.sampled_from([0, 1, 899, 900, 901, 2500])
)


@given(lines=st.lists(LINES, max_size=4))
def test_a_folded_copy_has_short_lines_and_loses_nothing(lines, work):
    text = "\n".join(["🙂" * 1001, *lines])  # Over the limit only as JavaScript counts.
    (work / "a.txt").write_text(text)

    prompt = with_wrapped_copies(f"Read {work}/a.txt", work, 2000)

    folded = (work / prompt.splitlines()[-1]).read_text()
    assert folded.replace("↩\n", "") == text
    assert max(len(line.encode("utf-16-le")) // 2 for line in folded.splitlines()) <= 2000


def test_short_binary_and_unnamed_files_are_left_alone(work):
    named = {"short": b"a" * 2000 + b"\n", "image": b"a" * 3000 + b"\xff", "zeros": b"\0" * 3000}
    for name, content in (named | {"unnamed": b"a" * 3000}).items():
        (work / name).write_bytes(content)
    prompt = "\n".join(str(work / name) for name in named)

    assert with_wrapped_copies(prompt, work, 2000) == prompt
    assert len(list(work.iterdir())) == 4

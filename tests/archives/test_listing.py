import pytest

from ekgmorph import Archive
from ekgmorph.errors import InputError

KEY = b"sixteen byte key"


@pytest.fixture
def tree(tmp_path, monkeypatch):
    for name in [
        "a/1.hea",
        "a/1.dat",
        "a/deep/2.DCM",
        "a/.hidden/3.dcm",
        "a/LICENSE.txt",
        "b/1.hea",
        "b[1]/4.xml",
    ]:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "a/deep/loop").symlink_to(tmp_path / "a")
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.mark.parametrize(
    ("patterns", "ids"),
    [
        (["a"], ["1.hea", "deep/2.DCM"]),
        (["a/", "b"], ["a/1.hea", "a/deep/2.DCM", "b/1.hea"]),
        (["a/1.hea"], ["1.hea"]),
        (["a/1"], ["1"]),
        (["a/1.dat", "a/1.hea", "b/1.hea"], ["a/1.hea", "b/1.hea"]),
        (["*/*.hea"], ["a/1.hea", "b/1.hea"]),
        (["**/*.DCM"], ["a/deep/2.DCM"]),
        (["a/d*"], ["deep/2.DCM"]),
        (["b[1]"], ["4.xml"]),
        (["a", "a/deep", "a/1.hea", "./a"], ["1.hea", "deep/2.DCM"]),
    ],
)
def test_each_recording_comes_once_with_its_relative_path(tree, patterns, ids):
    assert [file.id for file in Archive(*patterns)] == ids


@pytest.mark.parametrize(
    ("text", "ids"),
    [
        ("a/1.hea\r\n\r\nb\\1.hea\n", ["a/1.hea", "b\\1.hea"]),
        ("\ufeffMy study\nID;Recording\n007;a/1.hea\n\n008;b/1.hea\n", ["007", "008"]),
    ],
)
def test_a_list_gives_the_callers_ids(tree, text, ids):
    (tree / "list.txt").write_text(text, encoding="utf-8")
    files = list(Archive(list_file=tree / "list.txt"))
    assert [file.id for file in files] == ids
    assert [file.path for file in files] == [str(tree / "a/1.hea"), str(tree / "b/1.hea")]


def test_pseudonyms_are_stable_and_need_a_real_key(tree):
    first, again, other = (
        [f.id for f in Archive("a", pseudonym_key=key)] for key in (KEY, KEY, KEY[::-1])
    )
    assert first == again
    assert len({*first, *other}) == 4
    assert not any("hea" in id_ for id_ in first)
    with pytest.raises(InputError, match="few enough to guess"):
        Archive("a", pseudonym_key=b"secret")


@pytest.mark.parametrize("pattern", ["absent", "absent.dcm", "a/*.edf"])
def test_a_pattern_that_finds_nothing_is_an_error(tree, pattern):
    with pytest.raises(InputError, match="does not exist or holds no recordings"):
        list(Archive("b", pattern))

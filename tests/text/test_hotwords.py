import pytest

from synthformer import DataError
from synthformer.text.hotwords import read_hotwords


@pytest.mark.parametrize(
    "content",
    [
        "Zoë O'Neil\nC#\n10,000 Maniacs\n",
        "\ufeffZoë O'Neil\r\n\r\n  C#  \r\n10,000   Maniacs",
        "Zoë O'Neil, C#; 10,000 Maniacs",
        "Zoe\u0308\u00a0O’Neil\tC#\t10,000 Maniacs\tC#",
        "# people\nZoë O'Neil  # the chair\nC#\n10,000 Maniacs\n",
        'Word,Weight\n"Zoë O\'Neil",2.5\nC#,1\n"10,000 Maniacs",\n',
        "- Zoë O'Neil\n- C#\n- 10,000 Maniacs\n",
    ],
)
def test_a_list_is_the_same_however_it_was_typed(tmp_path, content):
    (tmp_path / "words").write_bytes(content.encode())
    assert read_hotwords(tmp_path / "words") == ["Zoë O'Neil", "C#", "10,000 Maniacs"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"\n\n", "holds no hot words"),
        (b"one\nZo\xeb\n", "line 2: this is not UTF-8"),
        (b"one\ntwo\x01\n", "line 2: this is not plain text"),
        (b"word " * 100, "line 1: a phrase is over 200"),
    ],
)
def test_an_unusable_list_gets_its_cause(tmp_path, content, message):
    (tmp_path / "words").write_bytes(content)
    with pytest.raises(DataError, match=message):
        read_hotwords(tmp_path / "words")

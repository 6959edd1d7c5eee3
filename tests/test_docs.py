"""The manual's examples run, and its links lead somewhere."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLE = re.compile(r"^```python( title=\"needs files\")?\n(.*?)^```", re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_examples_run_and_its_links_exist(page, tmp_path, monkeypatch):
    text = page.read_text(encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "example"}
    for needs_files, source in EXAMPLE.findall(text):
        code = compile(source, page.name, "exec")
        if not needs_files:
            exec(code, names)
    targets = re.findall(r"\]\((?!https?:)([^)#\s]+)", EXAMPLE.sub("", text))
    assert [target for target in targets if not (page.parent / target).exists()] == []

"""The manual's examples run, and its links lead somewhere."""

import re
from pathlib import Path

import pytest
from marks import quick_only

ROOT = Path(__file__).parents[1]
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("[fn]*s/README.md")]


def text(page):
    return page.read_text(encoding="utf-8")


def name(page):
    return page.relative_to(ROOT).as_posix()


WITH_CODE = sorted(page for page in PAGES if "```python" in text(page))


@pytest.mark.parametrize("page", quick_only(WITH_CODE, ROOT / "README.md"), ids=name)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "__main__"}
    for block in re.finditer(r"^```python\n(.*?)^```", text(page), re.DOTALL | re.MULTILINE):
        lines_before = "\n" * text(page).count("\n", 0, block.start(1))
        exec(compile(lines_before + block[1], name(page), "exec"), namespace)


@pytest.mark.parametrize("page", sorted(PAGES), ids=name)
def test_links_resolve(page):
    prose = re.sub(r"```.*?```|`.*?`", "", text(page), flags=re.DOTALL)
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize("tool", ["-m pytest", "-m sphinx"])
def test_ci_runs_the_readme_command(tool):
    (command,) = [line for line in text(ROOT / "README.md").splitlines() if tool in line]
    assert command in text(ROOT / ".ci" / "run")


def test_the_readme_lists_every_page():
    pages = {name(page) for page in ROOT.glob("docs/*.md")} - {"docs/index.md"}
    assert pages <= set(re.findall(r"\]\(([^)#]+)", text(ROOT / "README.md")))

"""Rules of the codebase itself."""

import ast
import re
from pathlib import Path

import nbformat
import pytest

from kpibook.bundled import NOTEBOOKS, PACKAGE, ROOT
from kpibook.errors import UserError
from kpibook.model.tables import CELLS
from kpibook.runner.execute import complete_parameters
from support.commands import shell
from support.sampling import IS_LONG

LAYERS = [
    *("model", "config", "older_formats", "scoring", "incidents", "sources", "record", "audit"),
    *("views", "runner", "extras", "api", "cli"),
]


def test_imports_run_one_way():
    def height(name):
        return LAYERS.index(name) if name in LAYERS else -1

    for path in PACKAGE.rglob("*.py"):
        own = height(path.relative_to(PACKAGE).parts[0].removesuffix(".py"))
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("kpibook."):
                assert height(node.module.split(".")[1]) <= own, (path, node.module)


def test_the_commands_and_the_snakefile_start_without_pandas():
    code = "import sys, kpibook.cli.main, kpibook.cli.stages, kpibook.runner.jobs"
    assert shell("python", "-c", f"{code}; print('pandas' in sys.modules)") == "False\n"


def test_templates_hold_no_outputs():
    cells = [cell for path in NOTEBOOKS.glob("*.ipynb") for cell in nbformat.read(path, 4).cells]
    assert cells
    assert not [cell for cell in cells if cell.get("outputs") or cell.get("execution_count")]


def test_a_misspelt_parameter_is_an_error(tmp_path):
    (tmp_path / "x.ipynb").write_text(
        (NOTEBOOKS / "report.ipynb").read_text().replace("report =", "repotr =")
    )
    with pytest.raises(UserError, match="lacks 'report'"):
        complete_parameters(tmp_path / "x.ipynb", {"report": "2026-08-03"})


def test_every_score_survives_being_written_and_read():
    values = [tenths / 10 for tenths in range(20_000)]
    frame = CELLS.frame(["", "", "", value, *[None] * 11, *[""] * 8] for value in values)
    assert CELLS.decode(CELLS.encode(frame)).value.tolist() == values


def list_anchors(page):
    """The anchors that GitHub gives a page's headings."""
    prose = re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)
    headings = re.findall(r"^#+ (.*)", prose, re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_the_docs_link_only_to_what_exists_here_and_in_a_new_working_folder(kpibook):
    kpibook("init")
    pages = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *Path().rglob("*.md")]
    assert Path("config/README.md") in pages
    for page in pages:
        for link, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / link if link else page
            assert target.exists(), (page, link)
            assert not anchor or anchor in list_anchors(target), (page, link, anchor)


def test_the_manual_has_at_most_18000_words_and_the_readme_leads_to_every_page():
    pages = list(ROOT.glob("docs/*.md"))
    readmes = [ROOT / folder / "README.md" for folder in (".", "config", "results")]
    assert sum(len(page.read_text().split()) for page in pages + readmes) <= 18_000
    index = (ROOT / "README.md").read_text()
    assert [page.name for page in pages if f"(docs/{page.name})" not in index] == []


def test_a_run_installs_no_test_tool_and_the_versions_that_the_tests_ran_with():
    run, tests = (
        set(re.findall(r"^(\S+)==(\S+)", (ROOT / "envs" / name).read_text(), re.MULTILINE))
        for name in ("requirements.txt", "requirements-dev.txt")
    )
    assert run < tests
    assert dict(tests).keys() - dict(run).keys() >= {
        "moto",
        "mypy",
        "playwright",
        "pytest",
        "scipy",
    }


def test_the_benchmarks_run_and_agree_with_their_baselines_at_a_small_size(tmp_path):
    suites = [] if IS_LONG else ["crawl"]
    printed = shell(
        "python", "-m", "benchmarks", "--small", "--folder", tmp_path, *suites, cwd=ROOT
    )
    assert "with the same bytes" in printed
    assert ("with the same scores" in printed) == IS_LONG

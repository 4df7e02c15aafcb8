import ast
import re
import shlex
from pathlib import Path

import jupytext
import nbformat
import papermill
import pytest
from bs4 import BeautifulSoup

from mbrl_core import places
from mbrl_core.errors import BookError
from mbrl_core.publishing.book import HEADLINE, HEADLINE_FILE, copy_book, run_chapter
from mbrl_core.publishing.notebooks import chapter_scripts, figure_image, find_chapter
from mbrl_core.publishing.parameters import KINDS, check_parameters, declared_parameters

BOOK = places.shipped_book()
each_chapter = pytest.mark.parametrize("script", chapter_scripts(BOOK), ids=lambda path: path.stem)


def parameters_for(chapter, **typed):
    return check_parameters(jupytext.read(find_chapter(BOOK, chapter)), typed)


def test_lists_booleans_and_numbers_get_their_types():
    values = parameters_for("03", seeds="[1, 2]", recompute="false", horizon="1e2", discount="9e-1")
    assert values == {"seeds": [1, 2], "recompute": False, "horizon": 100, "discount": 0.9}
    assert type(values["horizon"]) is int
    assert parameters_for("5", seeds="3", model_errors="1,0.5")["seeds"] == [3]


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        ({"seed": "1"}, "nearest is 'seeds'"),
        ({"seeds": "1,two"}, "'seeds' must be a list of whole numbers"),
        ({"horizon": "2.5"}, "'horizon' must be a whole number"),
        ({"horizon": "true"}, "'horizon' must be a whole number"),
        ({"recompute": "maybe"}, "'recompute' must be true or false"),
    ],
)
def test_a_bad_parameter_is_refused(typed, message):
    with pytest.raises(BookError, match=message):
        parameters_for("03", **typed)


@each_chapter
def test_every_parameter_is_visible_to_papermill_and_is_used(script):
    notebook = jupytext.read(script)
    declared = declared_parameters(notebook)
    assert list(papermill.inspect_notebook(script.with_suffix(".ipynb"))) == list(declared)
    assert {"seeds", "recompute"} <= declared.keys()
    assert set(declared.values()) <= KINDS.keys()
    names = [
        node
        for node in ast.walk(ast.parse(script.read_text("utf-8")))
        if isinstance(node, ast.Name)
    ]
    assert declared.keys() <= {name.id for name in names if isinstance(name.ctx, ast.Load)}


@each_chapter
def test_the_exercises_have_valid_parameters(script):
    exercises = re.findall(r"mbrl-book run (.*) --out", script.read_text("utf-8"))
    assert len(exercises) >= 2
    for exercise in exercises:
        chapter, *words = shlex.split(exercise)
        assert find_chapter(BOOK, chapter) == script
        assert parameters_for(chapter, **dict(zip(words[1::3], words[2::3], strict=True)))


def test_the_readmes_figure_is_the_chapters():
    notebook = nbformat.read(find_chapter(BOOK, "08").with_suffix(".ipynb"), 4)
    assert (BOOK / HEADLINE_FILE).read_bytes() == figure_image(notebook, HEADLINE)
    assert f"]({HEADLINE_FILE})" in (BOOK / "README.md").read_text("utf-8")


def test_plain_papermill_really_runs_changed_parameters(tmp_path):
    source = BOOK / "notebooks" / "01_world_model.ipynb"
    typed = {"seeds": "[3]", "transitions": 1000, "recompute": "false"}  # as `-p` passes them
    changed = papermill.execute_notebook(source, None, typed, cwd=tmp_path, progress_bar=False)
    printed = "".join(
        out.get("text", "") for cell in changed.cells for out in cell.get("outputs", [])
    )
    assert "Computing 1 run of world-model on CartPole-v1 (paper, transitions=1000)" in printed
    assert "1,000 transitions" in printed
    assert changed.cells[-2].outputs[-1].data != nbformat.read(source, 4).cells[-2].outputs[-1].data


def test_a_chapter_renders_to_one_self_contained_page(tmp_path):
    out = run_chapter("02", {"seeds": "4", "horizon": "60", "starts": "9"}, tmp_path / "page.html")
    page = BeautifulSoup(out.read_bytes(), "html.parser")
    assert "horizon=60;starts=9" in page.text
    assert len(page.select("img")) == 3
    assert all(tag["src"].startswith("data:") for tag in page.select("[src]"))


def test_a_page_fails_for_its_own_faults_and_not_for_other_pages(tmp_path, monkeypatch):
    copy_book(BOOK, tmp_path / "book")
    monkeypatch.chdir(tmp_path / "book")
    # The front page quotes this chapter's claims, and this version of it makes none.
    script, title = Path("notebooks/09_beyond_mbpo.py"), "# %% [markdown]\n# # No claims\n"
    header = script.read_text("utf-8").partition("# %%")[0]
    script.write_text(header + title)
    assert "No claims" in run_chapter("09", {}, tmp_path / "page.html").read_text("utf-8")
    script.write_text(header + title + "# {eq}`eq-missing`\n")
    with pytest.raises(BookError, match="eq-missing") as raised:
        run_chapter("09", {}, tmp_path / "page.html")
    assert "intro" not in str(raised.value)


def test_nothing_of_the_readers_is_overwritten(tmp_path):
    with pytest.raises(BookError, match="pair"):
        run_chapter("01", {}, BOOK / "notebooks" / "01_world_model.ipynb")
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(BookError, match="not empty"):
        copy_book(BOOK, tmp_path)


def test_the_report_on_a_readers_log_keeps_its_names_as_text(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    name = "<script>$x$ *a*"
    steps = [f"{k % 50 / 7},{k % 3},{k % 5},{k // 50}" for k in range(300)]
    (tmp_path / "my log.csv").write_text("\n".join([f"{name},action,reward,episode", *steps]))
    (tmp_path / "<b>$_$.py").write_text("def act(s): return 0 * s\ndef far(): return [[99]]")
    options = f"{{state: '{name}', starts: '<b>$_$.py:far', rollouts: 20}}"
    typed = {"log": "my log.csv", "policy": "<b>$_$.py:act", "discount": "0.5", "options": options}
    out = run_chapter("10", typed, tmp_path / "report.html")
    page = BeautifulSoup(out.read_bytes(), "html.parser")
    assert "Do not trust the estimate for '<b>$_$.py:act'" in page.text
    assert f"{name!r} leaves its logged range" in page.text
    assert page.select("table.results td")[0].text == "<b>$_$.py:act"
    assert not any("$x$" in script.text for script in page.select("article script"))

"""Building the book, or one chapter of it, from staged copies of its sources."""

import shutil
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path

import joblib
import jupytext
import nbformat
from sphinx.util.console import strip_colors

import mbrl_core
from mbrl_core import places
from mbrl_core.errors import BookError
from mbrl_core.publishing.checks import check_pair
from mbrl_core.publishing.notebooks import chapter_scripts, execute, figure_image, find_chapter
from mbrl_core.publishing.parameters import check_parameters
from mbrl_core.publishing.standalone import standalone_page

SOURCES = ("_config.yml", "_toc.yml", "book", "notebooks")
HEADLINE, HEADLINE_FILE = "fig-value-horizon", "book/_static/headline.png"  # for the README
_LITTER = shutil.ignore_patterns(".*", "__pycache__", "runs", "_book")


def copy_book(book: Path, folder: Path) -> None:
    """Copy a book's sources and published runs into a new or empty folder."""
    if folder.exists() and any(folder.iterdir()):
        raise BookError(f"{folder} is not empty; name a new folder.")
    folder.mkdir(parents=True, exist_ok=True)
    for name in SOURCES:
        _copy(book / name, folder / name)
    (folder / ".gitignore").write_text("/_build/\n/runs/\n.unfinished/\n")


def build_book(*, update: bool, execute_chapters: bool) -> Path:
    """Build the book around the working directory. Returns its front page."""
    from mbrl_core.experiments.published import check_published

    book = places.enclosing_book()
    if book is None:
        raise BookError("There is no book here; make one with `mbrl-book init DIR`.")
    check_published(book)
    scripts, staged = chapter_scripts(book), book / "_build" / "source"
    stage(book, staged)
    if execute_chapters:
        scripts.reverse()  # the later chapters take longest
        print(f"Executing {len(scripts)} chapters.", flush=True)
        notebooks = joblib.Parallel(-1)(joblib.delayed(execute)(s, {}, book) for s in scripts)
        for script, notebook in zip(scripts, notebooks, strict=True):
            nbformat.write(notebook, staged / "notebooks" / f"{script.stem}.ipynb")
    for script in scripts:
        copy = staged / "notebooks" / script.name
        check_pair(copy)
        if update:
            shutil.copyfile(copy.with_suffix(".ipynb"), script.with_suffix(".ipynb"))
            script.touch()  # Jupyter refuses a pair whose notebook is newer than its script
            if image := figure_image(nbformat.read(copy.with_suffix(".ipynb"), 4), HEADLINE):
                (book / HEADLINE_FILE).write_bytes(image)
    return render(staged, book) / "index.html"


def run_chapter(name: str, typed: Mapping[str, str], out: Path | None) -> Path:
    """Execute one chapter with the parameters that were typed, into a notebook or a page."""
    book = places.current_book()
    script = find_chapter(book, name)
    parameters = check_parameters(jupytext.read(script), typed)
    out = out or Path("_build", f"{script.stem}.ipynb")
    if out.suffix not in (".ipynb", ".html"):
        raise BookError(f"--out must end in .ipynb or .html, not be '{out}'.")
    if out.resolve().with_suffix(".py") in chapter_scripts(book.resolve()):
        raise BookError(f"{out} would join a chapter's pair and override its parameters.")
    out.parent.mkdir(parents=True, exist_ok=True)
    notebook = execute(script, parameters, Path.cwd(), echo=True)
    if out.suffix == ".ipynb":
        nbformat.write(notebook, out)
        return out
    with tempfile.TemporaryDirectory() as scratch:
        staged = Path(scratch, "source")
        stage(book, staged)
        copy = staged / "notebooks" / f"{script.stem}.ipynb"
        nbformat.write(notebook, copy)
        # With other parameters, the front page may quote claims that the chapter no longer makes.
        page = render(staged, Path(scratch), copy.name) / "notebooks" / f"{script.stem}.html"
        out.write_text(standalone_page(page), encoding="utf-8")
    return out


def stage(book: Path, staged: Path) -> None:
    """Copy the sources, and beside them the installed code, which the chapters list."""
    shutil.rmtree(staged, ignore_errors=True)
    copy_book(book, staged)
    _copy(Path(mbrl_core.__file__).parent, staged / "mbrl_core")


def render(staged: Path, folder: Path, only: str | None = None) -> Path:
    """Run Jupyter Book into ``folder/_build/html``. Any warning is a failure.

    With ``only``, just the warnings about that file count.
    """
    for stale in ("html", ".doctrees"):  # with its cache, a failed build passes when repeated
        shutil.rmtree(folder / "_build" / stale, ignore_errors=True)
    command = [sys.executable, "-c", "from jupyter_book.cli.main import main; main()", "build"]
    options = ["--path-output", str(folder), "--all", "-n", "-q"]
    options += [] if only else ["-W", "--keep-going"]
    done = subprocess.run([*command, str(staged), *options], capture_output=True, text=True)
    problems = "\n".join(line for line in done.stderr.splitlines() if only and f"{only}:" in line)
    if done.returncode:
        problems = done.stderr.partition("Traceback")[0].strip() or done.stderr
    if done.returncode or problems:
        raise BookError(f"Jupyter Book found problems:\n{strip_colors(problems)}")
    return folder / "_build" / "html"


def _copy(source: Path, target: Path) -> None:
    # Contents only: copies of a read-only install must still be writable.
    if source.is_dir():
        target.mkdir()
        names = [path.name for path in source.iterdir()]
        for name in set(names) - _LITTER(source, names):
            _copy(source / name, target / name)
    else:
        shutil.copyfile(source, target)

"""Executing a chapter's script into a notebook whose only changing parts are its outputs."""

import base64
import os
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jupytext
import nbformat
import papermill
from nbformat import NotebookNode
from traitlets.config import Config

from mbrl_core.errors import BookError, unknown_name


def chapter_scripts(book: Path) -> list[Path]:
    return sorted(book.glob("notebooks/[0-9]*.py"))


def find_chapter(book: Path, name: str) -> Path:
    """A chapter by its name, its file or its number."""
    scripts, stem = {path.stem: path for path in chapter_scripts(book)}, Path(name).stem
    for full_name, script in scripts.items():
        if stem.zfill(2) in (full_name, full_name[:2], full_name[3:]):
            return script
    raise unknown_name("chapter", name, scripts)


def execute(
    script: Path, parameters: Mapping[str, Any], folder: Path, *, echo: bool = False
) -> NotebookNode:
    """Run a copy of a chapter through papermill, with ``folder`` as its working directory.

    With ``echo``, what the cells print, such as a time estimate, is shown as it comes.
    """
    with tempfile.TemporaryDirectory() as scratch:
        source = Path(scratch, "chapter.ipynb")
        nbformat.write(jupytext.read(script), source)
        sockets = {"transport": "ipc", "ip": str(Path(scratch, "kernel"))}  # private, unlike TCP
        try:
            notebook = papermill.execute_notebook(
                source,
                None,
                dict(parameters),
                kernel_name="python3",
                progress_bar=False,
                stderr_file=sys.stderr,  # progress bars
                stdout_file=sys.stdout if echo else None,
                cwd=folder,
                extra_arguments=["--log-level=CRITICAL"],  # a slow shutdown logs a harmless error
                config=Config(KernelManager=sockets if os.name == "posix" else {}),
            )
        except papermill.PapermillExecutionError as error:
            cause = error.evalue if error.ename == "BookError" else f"{error.ename}: {error.evalue}"
            raise BookError(f"{script.stem} stopped in cell {error.exec_count}: {cause}") from error
    return _tidy(notebook)


def figure_image(notebook: NotebookNode, name: str) -> bytes | None:
    """The PNG of the figure with this name, if the chapter has one."""
    for cell in notebook.cells:
        if cell.metadata.get("mystnb", {}).get("figure", {}).get("name") == name:
            return base64.b64decode(cell.outputs[0].data["image/png"])
    return None


def _tidy(notebook: NotebookNode) -> NotebookNode:
    """Drop timings, paths, random ids and progress bars, so that a rerun changes no line."""
    notebook.metadata = {
        "kernelspec": notebook.metadata.kernelspec,
        "language_info": {"name": "python", "pygments_lexer": "ipython3"},
    }
    for number, cell in enumerate(notebook.cells):
        cell.id = f"cell-{number}"
        cell.metadata = {
            key: cell.metadata[key] for key in ("mystnb", "tags") if cell.metadata.get(key)
        }
        if cell.cell_type == "code":
            cell.outputs = [output for output in cell.outputs if output.get("name") != "stderr"]
    return notebook

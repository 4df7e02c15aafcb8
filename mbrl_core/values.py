"""Values as people type them on a command line."""

from collections.abc import Iterable, Iterator
from itertools import product
from typing import Any

import yaml

from mbrl_core.errors import BookError


def parse_value(text: str) -> Any:
    """A number, a boolean, None, a list (``[1, 2]`` or ``1,2``), a mapping, or else the text."""
    if "," in text and not text.lstrip().startswith(("[", "{")):
        text = f"[{text.strip().strip('()')}]"
    try:
        return _mend(yaml.safe_load(text))
    except yaml.YAMLError:
        return text


def parse_list(text: str) -> list[Any]:
    """Like ``parse_value``, but a single value is a list of one."""
    value = parse_value(text)
    return value if isinstance(value, list) else [value]


def parse_names(text: str) -> list[str]:
    """One or more names, separated by commas or spaces."""
    if names := text.replace(",", " ").split():
        return names
    raise BookError(f"Expected one or more names, separated by commas, not '{text}'.")


def parse_assignments(texts: Iterable[str], option: str) -> Iterator[tuple[str, str]]:
    """The two sides of each ``name=value``."""
    for text in texts:
        name, equals, value = text.partition("=")
        if not equals:
            raise BookError(f"{option} takes NAME=VALUE, not '{text}'.")
        yield name.strip(), value


def parse_sweep(texts: Iterable[str]) -> list[dict[str, Any]]:
    """Every combination of the values in some ``name=a,b`` or ``name=[a, b]``."""
    choices: dict[str, list[Any]] = {}
    for name, text in parse_assignments(texts, "--sweep"):
        values = parse_list(f"[{text}]")
        if len(values) == 1 and isinstance(values[0], list):
            values = values[0]
        if not values or name in choices:
            raise BookError(f"--sweep takes '{name}' once, with its values separated by commas.")
        choices[name] = values
    return [dict(zip(choices, values, strict=True)) for values in product(*choices.values())]


def _mend(value: Any) -> Any:
    """YAML reads 1e-3 and None as text."""
    if isinstance(value, list):
        return [_mend(item) for item in value]
    if isinstance(value, dict):
        return {key: _mend(item) for key, item in value.items()}
    if isinstance(value, str):
        try:
            return float(value)
        except ValueError:
            return None if value.lower() == "none" else value
    return value

"""The YAML of `config/config.yaml`: its plain values, and the line of each key."""

import re
from pathlib import Path
from typing import Any

import yaml

from kpibook.config.sheet import decode, read_bytes
from kpibook.errors import UserError

MAX_DEPTH = 20
MAX_VALUES = 20_000
"""An alias counts as all the values that it stands for."""


class _Loader(yaml.SafeLoader):
    """This loader leaves dates as text, so that one parser reads them and words the complaint."""

    def __init__(self, text: str, path: Path) -> None:
        super().__init__(text)
        self._path, self._depth, self._values = path, 0, 0
        self._sizes: dict[int, int] = {}

    def compose_node(self, parent: Any, index: Any) -> Any:
        line, before = self.peek_event().start_mark.line + 1, self._values  # type: ignore[no-untyped-call]
        is_alias = self.check_event(yaml.AliasEvent)
        self._depth += 1
        if self._depth > MAX_DEPTH:
            raise self._refuse(line, f"it nests over {MAX_DEPTH} levels deep")
        node = super().compose_node(parent, index)
        self._depth -= 1
        # An alias with no size yet lies inside the very value that it stands for.
        self._values += self._sizes.get(id(node), MAX_VALUES) if is_alias else 1
        self._sizes.setdefault(id(node), self._values - before)
        if self._values > MAX_VALUES:
            raise self._refuse(line, f"it holds over {MAX_VALUES:,} values")
        return node

    def _refuse(self, line: int, why: str) -> UserError:
        place = f"{self._path}:{line}"
        return UserError(f"{place}: {why}, which no setting needs. See config/README.md.")


_Loader.add_constructor("tag:yaml.org,2002:timestamp", lambda _, node: node.value)


def read_settings_file(path: Path) -> tuple[dict[str, Any], dict[str, int]]:
    """The file's plain values, and the line of each key."""
    try:
        root = _Loader(decode(read_bytes(path)), path).get_single_node()
        pairs = list(root.value) if isinstance(root, yaml.MappingNode) else []
        values = root and _Loader("", path).construct_document(root)
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        raise UserError(
            f"{path}:{mark.line + 1 if mark else 1}: not valid YAML "
            f"({getattr(error, 'problem', 'a control character')}). Write `key: value`, indent "
            "with spaces, and put quote marks round a value that starts with *."
        ) from None
    if values is None:
        return {}, {}
    if not isinstance(values, dict):
        raise UserError(f"{path}:1: write one `key: value` a line, with a space after the colon.")
    lines: dict[str, int] = {}
    for node, _ in pairs:
        key, line = _fold(node.value), node.start_mark.line + 1
        if lines.setdefault(key, line) != line:
            raise UserError(f"{path}:{line}: {key} is set on line {lines[key]} too. Delete one.")
    if any(not isinstance(key, str) for key in values):
        raise UserError(f"{path}:1: every key must be a word. See config/README.md.")
    return {_fold(key): value for key, value in values.items()}, lines


def _fold(key: str) -> str:
    return re.sub(r"[-\s]+", "_", key.strip().lower())

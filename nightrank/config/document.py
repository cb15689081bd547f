"""A config file as YAML: reading it within the limits, and finding the line of a setting."""

import re
from pathlib import Path
from typing import Any

import yaml

from nightrank.config.limits import MAX_CONFIG_BYTES, MAX_CONFIG_DEPTH
from nightrank.errors import ConfigError

_KEYED = re.compile(r"([\w-]+(?:\.[^:\n]+?)?): (.*)")
_NAMING_KEYS = ("name", "type", "kind")


class _Loader(yaml.SafeLoader):
    """Refuses a key that is given twice, where plain YAML would keep the last, and a document past the limits."""

    def __init__(self, content: bytes) -> None:
        super().__init__(content)
        self._depth = 0
        self._extents: dict[yaml.Node, tuple[int, int]] = {}
        """The size and height of each finished node, with its aliases written out."""

    def compose_node(self, parent: yaml.Node | None, index: Any) -> yaml.Node:
        mark = self.peek_event().start_mark  # type: ignore[no-untyped-call]
        too_deep = _fault(f"settings may be nested {MAX_CONFIG_DEPTH} deep at most", mark)
        if self._depth >= MAX_CONFIG_DEPTH:
            raise too_deep
        aliased = self.check_event(yaml.AliasEvent)
        self._depth += 1
        node = super().compose_node(parent, index)
        self._depth -= 1
        assert node is not None
        if not aliased:
            extents = [self._extents[child] for child in _children(node)]
            own = len(node.value) if isinstance(node, yaml.ScalarNode) else 0
            self._extents[node] = 1 + own + sum(e[0] for e in extents), 1 + max((e[1] for e in extents), default=0)
        size, height = self._extents.get(node, (0, MAX_CONFIG_DEPTH + 1))  # An alias inside its own anchor has no end.
        if self._depth + height > MAX_CONFIG_DEPTH:
            raise too_deep
        if size > MAX_CONFIG_BYTES:
            raise _fault(
                f"with its aliases written out, the config is past the limit of {MAX_CONFIG_BYTES:,} bytes", mark
            )
        return node

    def construct_object(self, node: yaml.Node, deep: bool = False) -> Any:
        if node.tag.endswith(":int") and re.fullmatch(r"0\d+", str(node.value)):
            return node.value  # An id such as 007, which YAML would read as the octal number 7.
        try:
            return super().construct_object(node, deep)
        except ValueError as error:
            raise _fault(f'"{str(node.value)[:60]}" cannot be read: {error}', node.start_mark) from None

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value if isinstance(node, yaml.MappingNode) else ():
            if str(key.value) in seen:
                raise _fault(f'"{key.value}" is set twice', key.start_mark)
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)


def read_document(path: Path) -> Any:
    try:
        return yaml.load(_content(path), _Loader)
    except OSError as error:
        raise ConfigError(f"Cannot read the config {path}: {error.strerror}. Name one with -c.") from error
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        begun = f" ({error.context} on line {error.context_mark.line + 1})" if error.context_mark else ""
        raise ConfigError(f"{path}{line}: {error.problem}{begun}.") from None
    except yaml.YAMLError as error:
        raise ConfigError(f"{path} is not YAML text in UTF-8: {str(error).splitlines()[0]}") from None


def with_lines(path: Path, message: str) -> str:
    """Put the file and line before each line of `message` that begins with the key of a setting in that file."""
    try:
        root = yaml.compose(_content(path), _Loader)
    except (OSError, yaml.YAMLError, ConfigError):
        return message

    def placed(text: str) -> str:
        keyed = _KEYED.match(text)
        line = _line_of(root, keyed[1], keyed[2]) if keyed and root else None
        return f"{path}, line {line}: {text}" if line else text

    return "\n".join(map(placed, message.split("\n")))


def _line_of(root: yaml.Node, key: str, complaint: str) -> int | None:
    """As far down `key` as the file goes; and below it, the value that the complaint quotes first."""
    node, mark, rest = root, None, f"{key}."
    while rest and (found := [entry for entry in _entries(node) if rest.startswith(f"{entry[0]}.")]):
        name, start, node = max(found, key=lambda entry: len(entry[0]))
        mark, rest = start.start_mark, rest[len(name) + 1 :]
    if mark and not rest and (quoted := re.search(r'"([^"]*)"', complaint)):
        mark = next((each.start_mark for each in _scalars(node) if each.value == quoted[1]), mark)
    return mark.line + 1 if mark else None


def _entries(node: yaml.Node) -> list[tuple[str, yaml.Node, yaml.Node]]:
    """Each name by which a key can go on from `node`, with where that entry starts and its value."""
    if isinstance(node, yaml.MappingNode):
        return [(str(key.value), key, value) for key, value in node.value]
    entries = []
    for at, item in enumerate(_children(node)):
        fields = {name: str(value.value) for name, _, value in _entries(item)}
        names = [str(at), *[fields[key] for key in _NAMING_KEYS if key in fields][:1]]
        entries += [(name, item, item) for name in names]
    return entries


def _children(node: yaml.Node) -> list[yaml.Node]:
    if isinstance(node, yaml.MappingNode):
        return [each for pair in node.value for each in pair]
    return node.value if isinstance(node, yaml.SequenceNode) else []


def _scalars(node: yaml.Node) -> list[yaml.Node]:
    return [node] if isinstance(node, yaml.ScalarNode) else [each for c in _children(node) for each in _scalars(c)]


def _content(path: Path) -> bytes:
    with path.open("rb") as stream:
        content = stream.read(MAX_CONFIG_BYTES + 1)
    if len(content) > MAX_CONFIG_BYTES:
        raise ConfigError(f"{path} is past the limit for a config, {MAX_CONFIG_BYTES:,} bytes.")
    return content


def _fault(problem: str, mark: Any) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=mark)

"""Adding to the text of `site.yaml`, so that all that it has stays as it was written, comments included.

Each edit is made on the text, and then read back and compared with the data that it should give.
"""

import codecs
import json
import os
import textwrap
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import yaml

from dryframe.kb.file_replacement import replace_file
from dryframe.kb.private_files import copy_permissions, create_private
from dryframe.kb.schema import yaml_text
from dryframe.kb.schema.settings import SITE_FILE
from dryframe.ontology.refusal import Refused

_ENCODINGS = {
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
    codecs.BOM_UTF8: "utf-8",
    b"": "utf-8",
}


class SiteText:
    """The lines of a site file that is valid YAML. `save` keeps its encoding and its line ends."""

    def __init__(self, folder: Path) -> None:
        self.path = folder / SITE_FILE
        if not self.path.exists():
            raise Refused(
                f"{folder.absolute()} holds no {SITE_FILE}: `dryframe init` writes one, with its first dryer."
            )
        self._original = self.path.read_bytes()
        self._mark = next(mark for mark in _ENCODINGS if self._original.startswith(mark))
        text = self._original.removeprefix(self._mark).decode(_ENCODINGS[self._mark])
        self._line_end = "\r\n" if "\r\n" in text else "\n"
        self._lines = text.splitlines()

    def data(self) -> dict[str, Any]:
        """What the text now says."""
        return _parsed(self._lines)

    def add(self, section: str, entries: Sequence[str]) -> None:
        """Add the lines of some entries, which are not indented, at the end of the top-level mapping `section`."""
        expected, added = self.data(), _parsed(entries)
        expected[section] = expected.get(section, {}) | added
        root = self._root()
        mapping = next((value for key, value in root.value if key.value == section), None)
        if mapping is None and not root.flow_style:
            self._lines += [
                " " * root.start_mark.column + f"{section}:",
                *_indented(entries, root.start_mark.column + 2),
            ]
        elif mapping is None:
            self._add_in_braces(root, {section: added})
        elif mapping.flow_style:
            self._add_in_braces(mapping, added)
        else:
            last = mapping.value[-1][0].start_mark
            end = self._end_of_entry(last.line, last.column)
            self._lines[end:end] = _indented(entries, last.column)
        try:
            as_meant = self.data() == expected
        except Refused:
            as_meant = False
        if not as_meant:
            raise Refused(
                "\n".join([f"{SITE_FILE} cannot be added to as it is laid out. Put this under {section}:", *entries])
            )

    def copy_of_dryer(self, source: str, name: str, retagged: Callable[[str], str]) -> list[str]:
        """The lines of a dryer under another name and with other tags.

        They have its comments, unless it is written in braces or takes its tags from elsewhere by an alias.
        """
        dryer = json.loads(json.dumps(self.data()["dryers"][source]))  # an alias's data is shared
        for variable in (*dryer["signals"].values(), *dryer["outputs"].values()):
            if tag := variable.get("tag"):
                variable["tag"] = retagged(tag) if isinstance(tag, str) else list(map(retagged, tag))
        try:
            commented = self._commented_copy(source, name, retagged)
            if _parsed(commented) == {name: dryer}:
                return commented
        except (Refused, yaml.YAMLError):  # its lines do not stand on their own
            pass
        return yaml_text.write({name: dryer}).splitlines()

    def save(self) -> None:
        """Replace the file with the edited text, whole or not at all."""
        self._write(self._mark + self._line_end.join([*self._lines, ""]).encode(_ENCODINGS[self._mark]))

    def restore(self) -> None:
        """Put back the file as it was read."""
        self._write(self._original)

    def _write(self, content: bytes) -> None:
        path = self.path.resolve()
        part = path.with_name(f".{path.name}.{os.getpid()}.part")
        try:
            create_private(part)  # the file may hold a database's password
            part.write_bytes(content)
            copy_permissions(path, part)
            replace_file(part, path)
        finally:
            part.unlink(missing_ok=True)

    def _root(self) -> Any:
        try:
            return _composed("\n".join(self._lines))
        except yaml.YAMLError:
            raise Refused(f"{SITE_FILE} gives one anchor twice, so it cannot be added to: rename one.") from None

    def _end_of_entry(self, line: int, column: int) -> int:
        """The line after the last of the entry whose key is at this place. Comments that it indents are its own."""
        end = line + 1
        for number, text in enumerate(self._lines[end:], end + 1):
            if text.strip() and len(text) - len(text.lstrip()) > column:
                end = number
            elif text.strip() and not text.lstrip().startswith("#"):
                break
        return end

    def _add_in_braces(self, mapping: Any, added: dict[str, Any]) -> None:
        entries = json.dumps(added, ensure_ascii=False)[1:-1]
        if mapping.value:
            end = mapping.value[-1][1].end_mark
            line, column, entries = end.line, end.column, f", {entries}"
        else:
            line, column = mapping.end_mark.line, mapping.end_mark.column - 1
        self._lines[line] = self._lines[line][:column] + entries + self._lines[line][column:]

    def _commented_copy(self, source: str, name: str, retagged: Callable[[str], str]) -> list[str]:
        dryers = [mapping for mapping in _values(self._root(), "dryers") if not mapping.flow_style]
        keys = [key.start_mark for mapping in dryers for key, _ in mapping.value if key.value == source]
        own = [line for key in keys for line in self._lines[key.line : self._end_of_entry(key.line, key.column)]]
        text = "\n".join(line.removeprefix(" " * keys[0].column) for line in own)
        if not text or any(isinstance(token, yaml.AnchorToken) for token in yaml.scan(text)):
            return []  # a second anchor of the same name would change what later aliases mean
        key, dryer = _composed(text).value[0]
        variables = [node for side in _values(dryer, "signals", "outputs") for _, node in side.value]
        stated = [node for variable in variables for node in _values(variable, "tag")]
        tags = [tag for node in stated for tag in (node.value if isinstance(node, yaml.SequenceNode) else [node])]
        changes = [(key, name), *((tag, retagged(tag.value)) for tag in tags)]
        for node, value in reversed(changes):
            if value != node.value:
                text = text[: node.start_mark.index] + yaml_text.scalar(value) + text[node.end_mark.index :]
        return text.splitlines()


def _composed(text: str) -> Any:
    """The nodes of YAML text, which know where in it they stand."""
    return yaml.compose(text, yaml.CSafeLoader)


def _values(mapping: Any, *keys: str) -> list[Any]:
    return [value for key, value in mapping.value if key.value in keys]


def _parsed(lines: Sequence[str]) -> dict[str, Any]:
    documents = yaml_text.parse("\n".join([*lines, ""]).encode(), SITE_FILE)
    return documents[0] if documents else {}


def _indented(lines: Sequence[str], columns: int) -> list[str]:
    return textwrap.indent("\n".join(lines), " " * columns).splitlines()

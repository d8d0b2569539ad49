"""Editing the text of `site.yaml`, so that all that it has stays as it was written, comments included.

Each edit is made on the text, and then read back and compared with the data that it should give.
"""

import codecs
import json
import os
import textwrap
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import reduce
from operator import getitem
from pathlib import Path
from typing import Any

import yaml
from filelock import FileLock

from dryframe.adapters.files.drafting.new_site import site_file_gone
from dryframe.engine import Site
from dryframe.kb.file_replacement import replace_file
from dryframe.kb.journal.site_memory import SiteMemory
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
        if not self.path.exists() and SiteMemory(folder).mark():
            raise Refused(site_file_gone(folder))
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

    @property
    def text(self) -> str:
        """The text as it now is."""
        return "\n".join([*self._lines, ""])

    def replace(self, text: str) -> None:
        """Replace the whole text."""
        self._lines = text.splitlines()

    def put(self, path: Sequence[str], entries: Sequence[str]) -> None:
        """Put the lines of some entries, which are not indented, at the end of the mapping under the keys `path`.

        What is missing of `path` is added. A single entry whose key is there already takes that one's place.
        """
        expected, added = _unshared(self.data()), _parsed(entries)
        reduce(lambda mapping, key: mapping.setdefault(key, {}), path, expected).update(added)
        mapping, depth = self._deepest(path)
        for key in reversed(path[depth:]):
            entries = [f"{yaml_text.scalar(key)}:", *_indented(entries, 2)]
        old = [key.start_mark for key, _ in mapping.value if depth == len(path) and key.value in added]
        if mapping.flow_style and old:
            self._rewrite_braces(mapping, reduce(getitem, path, expected))
        elif mapping.flow_style:
            self._add_in_braces(mapping, _parsed(entries))
        else:
            mark = (old or [mapping.value[-1][0].start_mark])[0]
            end = self._end_of_entry(mark.line, mark.column)
            self._lines[mark.line if old else end : end] = _indented(entries, mark.column)
        place = ".".join(path[:depth]) or "its top level"
        self._check(expected, "\n".join([f"cannot be added to as it is laid out. Put this under {place}:", *entries]))

    def remove(self, path: Sequence[str]) -> None:
        """Remove the entry under the keys `path`, and each mapping that this leaves empty."""
        expected = _unshared(self.data())
        while len(path) > 1 and len(reduce(getitem, path[:-1], expected)) == 1:
            path = path[:-1]
        del reduce(getitem, path[:-1], expected)[path[-1]]
        mapping, depth = self._deepest(path[:-1])
        if mapping.flow_style:
            self._rewrite_braces(mapping, reduce(getitem, path[:depth], expected))
        for mark in [key.start_mark for key, _ in mapping.value if key.value == path[-1] and not mapping.flow_style]:
            del self._lines[mark.line : self._end_of_entry(mark.line, mark.column)]
        self._check(expected, f"cannot be changed as it is laid out: remove {'.'.join(path)} from it by hand.")

    def copy_of_dryer(self, source: str, name: str, retagged: Callable[[str], str]) -> list[str]:
        """The lines of a dryer under another name and with other tags.

        They have its comments, unless it is written in braces or takes its tags from elsewhere by an alias.
        """
        dryer = _unshared(self.data()["dryers"][source])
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

    def _check(self, expected: dict[str, Any], fault: str) -> None:
        try:
            as_meant = _unshared(self.data()) == expected
        except Refused:
            as_meant = False
        if not as_meant:
            raise Refused(f"{SITE_FILE} {fault}")

    def _deepest(self, path: Sequence[str]) -> tuple[Any, int]:
        """The node of the deepest mapping along `path` that the text has, and how many keys lead to it."""
        mapping, depth = self._root(), 0
        while depth < len(path) and (inner := _values(mapping, path[depth])):
            mapping, depth = inner[0], depth + 1
        return mapping, depth

    def _rewrite_braces(self, mapping: Any, data: dict[str, Any]) -> None:
        start, end = mapping.start_mark, mapping.end_mark
        before, after = self._lines[start.line][: start.column], self._lines[end.line][end.column :]
        self._lines[start.line : end.line + 1] = [before + json.dumps(data, ensure_ascii=False) + after]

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


@contextmanager
def editing(site: Site, failure: str) -> Iterator[SiteText]:
    """Give the text of a site's file to edit, and after the block save it and record the edit.

    If the site refuses the edit, the file stays as it was, and the refusal begins with `failure`. Other edits of this
    kind wait meanwhile.
    """
    SiteText(site.store.folder)  # refuses a folder without one, before anything is written there
    site.store.memory.folder.mkdir(exist_ok=True)
    with FileLock(site.store.memory.folder / "editing"):
        site.sync()
        text = SiteText(site.store.folder)
        before = text.text
        yield text
        if text.text != before:
            text.save()
            try:
                site.sync()
            except BaseException as fault:
                text.restore()
                if isinstance(fault, Refused):
                    raise Refused(f"{failure} {fault}") from None
                raise
            site.store.memory.keep_site_copy("opened", text.path.read_bytes())


def _unshared(data: dict[str, Any]) -> dict[str, Any]:
    """A copy in which no part stands in two places, as an alias's does."""
    copy: dict[str, Any] = json.loads(json.dumps(data))
    return copy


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

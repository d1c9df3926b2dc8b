"""What calamine does not tell of a worksheet: its errors, unsaved formulas and stray cells."""

import re
import zipfile
from dataclasses import dataclass, field
from functools import cache, reduce
from xml.etree import ElementTree
from xml.parsers import expat

from secure_vfl.tables.cells import ERROR, UNSAVED

Place = tuple[int, int]
"""A row and a column, from 0."""


@cache
def _column(letters: str) -> int:
    return reduce(lambda number, letter: 26 * number + ord(letter) - 64, letters.upper(), 0) - 1


def _place(reference: str) -> Place:
    letters = reference.rstrip("0123456789")
    return int(reference[len(letters) :]) - 1, _column(letters)


@dataclass
class Scan:
    filled: int = 0
    last_row: int = 0
    last_column: int = 0
    outermost: str = "A1"
    """The cell that widened the sheet's area the most."""
    faults: dict[Place, str] = field(default_factory=dict)
    merged: list[tuple[Place, Place]] = field(default_factory=list)
    zeros: list[Place] | None = field(default_factory=list)
    """The formulas, as long as every one has the value 0."""

    @property
    def area(self) -> int:
        return (self.last_row + 1) * (self.last_column + 1)


class _Scanner:
    def __init__(self) -> None:
        self.scan, self._row, self._column, self._growth = Scan(), -1, -1, 0
        self._cell: dict[str, str] = {}
        self._parts: set[str] = set()
        self._value = ""

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        self._parts.add(tag := tag.rpartition(":")[2])
        if tag == "c":
            self._cell, self._parts, self._value = attributes, set(), ""
            following = self._row, self._column + 1
            self._row, self._column = _place(attributes["r"]) if "r" in attributes else following
        elif tag == "v":
            self._value = ""
        elif tag == "row":
            self._row, self._column = int(attributes.get("r", self._row + 2)) - 1, -1
        elif tag == "mergeCell":
            corners = attributes["ref"].split(":")
            self.scan.merged.append((_place(corners[0]), _place(corners[-1])))

    def text(self, text: str) -> None:
        self._value += text if "v" in self._parts else ""

    def end(self, tag: str) -> None:
        if tag.rpartition(":")[2] != "c" or not self._parts:
            return
        scan, place, kind = self.scan, (self._row, self._column), self._cell.get("t")
        value, before, self._parts = self._value.strip(), scan.area, self._parts & {"f", "v"}
        scan.filled += 1
        scan.last_row = max(scan.last_row, self._row)
        scan.last_column = max(scan.last_column, self._column)
        if scan.area - before > self._growth:
            self._growth, scan.outermost = scan.area - before, self._cell.get("r", "its end")
        if kind == "e":
            scan.faults[place] = ERROR
        elif "f" in self._parts and not value and not (kind == "str" and "v" in self._parts):
            scan.faults[place] = UNSAVED
        elif "f" in self._parts and value != "0":
            scan.zeros = None
        elif "f" in self._parts and scan.zeros is not None:
            scan.zeros.append(place)
        self._parts = set()


def scan_sheet(archive: zipfile.ZipFile, name: str) -> Scan:
    members = {member.lower().replace("\\", "/"): member for member in archive.namelist()}
    book, links = (
        ElementTree.fromstring(archive.read(members[member]))
        for member in ("xl/workbook.xml", "xl/_rels/workbook.xml.rels")
    )
    sheet = {own.get("name"): own.attrib for own in book.iterfind(".//{*}sheet")}[name]
    (link,) = (value for key, value in sheet.items() if key.endswith("}id"))
    target = {own.get("Id"): own.attrib["Target"] for own in links}[link]
    parser, scanner = expat.ParserCreate(), _Scanner()
    parser.StartElementHandler, parser.EndElementHandler = scanner.start, scanner.end
    parser.CharacterDataHandler = scanner.text
    with archive.open(members[re.sub("^/?(xl/)?", "xl/", target.lower())]) as file:
        parser.ParseFile(file)
    # XlsxWriter, which pandas uses, saves 0 for every formula and asks for a calculation.
    if any(own.get("fullCalcOnLoad") in ("1", "true") for own in book.iterfind("{*}calcPr")):
        scanner.scan.faults |= dict.fromkeys(scanner.scan.zeros or (), UNSAVED)
    return scanner.scan

"""A sheet of a workbook as a table. It is read as the CSV that it would be saved as, so the same rules hold."""

import marshal
import os
import subprocess
import sys
from collections.abc import Sequence

from detmap.data.names import name_key
from detmap.errors import InputError, quote, some
from detmap.io.source import MemorySource, Source
from detmap.io.table import workbook_process
from detmap.io.table.delimited import DelimitedTable

# The memory that unpacking may take: a base, and so much per byte of the file. A full sheet needs a tenth of that.
_BASE_BYTES, _BYTES_PER_BYTE, MOST_MEMORY_BYTES = 1 << 28, 500, 1 << 33


class WorkbookTable(DelimitedTable):
    """The only visible sheet that is not empty, or else the only one whose header has an `expected` name."""

    unit, separators = "row", ","

    def __init__(self, source: Source, expected: Sequence[str]) -> None:
        sheets = _read_sheets(source)
        if not sheets:
            raise InputError(f"{source} is empty.", "A table needs a header and rows.")
        chosen = [name for name, text in sheets.items() if len(sheets) == 1 or _mentions(text, expected)]
        if len(chosen) != 1:
            problem = f"{source} has the sheets {some(chosen or sheets)}, and any of them may be meant."
            raise InputError(problem, "Hide the others, or save that sheet as a file of its own.")
        name = str(source) if len(sheets) == 1 else f"{source}, sheet {quote(chosen[0])}"
        super().__init__(MemorySource(name, sheets[chosen[0]], source.name), None, expected)


def _mentions(text: bytes, expected: Sequence[str]) -> bool:
    """Tell whether a cell near the top of a sheet holds one of these names."""
    cells = text[: 1 << 16].decode(errors="replace").replace("\n", ",").split(",")
    return not set(map(name_key, expected)).isdisjoint(name_key(cell, '_-"') for cell in cells)


def _read_sheets(source: Source) -> dict[str, bytes]:
    data = source.read_bytes()
    most = min(_BASE_BYTES + _BYTES_PER_BYTE * len(data), MOST_MEMORY_BYTES)
    command = [sys.executable, "-P", "-S", workbook_process.__file__, str(most)]
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(filter(None, sys.path))}
    process = subprocess.run(command, input=data, capture_output=True, env=environment, check=False)
    answer = "" if process.returncode else marshal.loads(process.stdout)
    if isinstance(answer, dict):
        return answer
    if answer:
        problem = f"{source} cannot be read as a workbook: {quote(answer)}."
        raise InputError(problem, "Save the sheet as CSV, or save the workbook again without a password.")
    problem = f"{source} is damaged, or needs more than {most >> 20:,} MB, detmap's limit for a workbook of its size."
    raise InputError(problem, "Delete any cells far from the table, or save the sheet as CSV.")

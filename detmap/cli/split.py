"""Split the rows of a table, or the images of a ground truth, into stratified folds.

Writes CSV: the table with a column `fold`, for `classify --fold fold`; or the images and their folds,
for `eval --folds FILE`.

examples:
  detmap split patients.csv --label diagnosis --group hospital --folds 5 --out folded.csv
  detmap split labels.csv --id id --folds 5              (multi-label: one column per label)
  detmap split instances_train.json --folds 5 --seed 1 > folds.csv
"""

import argparse
import sys

from detmap._utils.files_read import record
from detmap.cli import flags
from detmap.data.options import GroundTruthOptions
from detmap.evaluation.split import split
from detmap.io.guard import check_files
from detmap.io.output import is_formula, print_csv, write_csv

USAGE = "DATA --folds K"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("data", metavar="DATA", help="a CSV, Parquet or Excel table, or a ground truth")
    add("--folds", type=int, required=True, metavar="K", help="the number of folds")
    add("--out", metavar="FILE", help="the CSV file to write (default: standard output)")
    add("--label", nargs="+", metavar="COL", help="the column of classes (default: label), or columns of 0 and 1")
    add("--id", metavar="COL", help="the column of ids; without --label, all other columns are labels of 0 and 1")
    add("--group", metavar="COL|FILE", help="keep each group in one fold: a column, or a table of images and groups")
    flags.add_seed(parser)
    flags.add_options(parser, GroundTruthOptions)


def run(arguments: argparse.Namespace) -> int:
    record([arguments.data])
    check_files((arguments.out, "CSV"))
    choices = {name: getattr(arguments, name) for name in ("seed", "label", "id", "group")}
    folds = split(arguments.data, arguments.folds, **choices, **flags.given_options(arguments))
    header, columns = folds.to_columns()
    rows = zip(*columns, strict=True)
    separator = folds.table.separator if folds.table and len(folds.table.header) > 1 else ","
    if arguments.out:
        write_csv(arguments.out, header, rows, separator)
    else:
        print_csv(sys.stdout, header, rows, separator)
    if any(is_formula(cell) for column in (header, *columns) for cell in set(column)):
        folds.notices.append("Cells that a spreadsheet would run as formulas now start with an apostrophe.")
    print(folds, file=sys.stderr)
    return 0

"""Pack what a worker needs: the running copy of detmap as a wheel, and the host's files as reference data."""

import base64
import hashlib
import io
import math
import os
import re
import sys
import sysconfig
import tempfile
import tomllib
import zipfile
from collections.abc import Iterator, Mapping
from importlib import metadata
from pathlib import Path

import tomli_w

import detmap
from detmap._utils.files_read import FilesRead, recording
from detmap.data.dataset import GroundTruth
from detmap.errors import InputError
from detmap.io.image_files import IMAGE_SUFFIXES
from detmap.leaderboard.audiences import HostError
from detmap.leaderboard.competition import Competition
from detmap.leaderboard.detection import DetectionTask
from detmap.leaderboard.standings import hash_answers
from detmap.leaderboard.submission import as_csv

Files = dict[str, str | bytes]  # by path, with forward slashes

BASE_IMAGE = f"python:{sys.version_info.major}.{sys.version_info.minor}-slim"  # the pinned versions exist for it

_DISTRIBUTION = "detmap-eval"
_PACKAGE_SUFFIXES = (".py", ".pyi", ".pxd", ".so", ".pyd", ".toml", ".typed", ".html", ".css", ".js")


def zipped(files: Mapping[str, str | bytes]) -> bytes:
    """Pack files with a fixed date, so that the same files give the same bytes."""
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for name, content in files.items():
            entry = zipfile.ZipInfo(name)
            entry.external_attr = (0o40755 if entry.is_dir() else 0o100644) << 16
            entry.compress_type = zipfile.ZIP_STORED if name.endswith((".zip", ".whl")) else zipfile.ZIP_DEFLATED
            archive.writestr(entry, content)
    return packed.getvalue()


def own_wheel() -> Files:
    """Pack the running detmap as a wheel, by its file name. A worker then needs no index to find detmap in."""
    package = Path(detmap.__path__[0])
    presets = package / "configs" if (package / "configs").is_dir() else package.with_name("configs")
    contents = {
        f"{prefix}/{path.relative_to(folder).as_posix()}": path.read_bytes()
        for prefix, folder in (("detmap", package), ("detmap/configs", presets))
        for path in sorted(folder.rglob("*"))
        if path.suffix in _PACKAGE_SUFFIXES
    }
    name = f"detmap_eval-{detmap.__version__}"
    tag = "cp311-abi3-" + re.sub(r"[-.]", "_", sysconfig.get_platform())
    about = f"Metadata-Version: 2.1\nName: {_DISTRIBUTION}\nVersion: {detmap.__version__}\n"
    described = {
        "METADATA": about + "".join(f"Requires-Dist: {each}\n" for each in _dependencies()),
        "WHEEL": f"Wheel-Version: 1.0\nGenerator: detmap\nRoot-Is-Purelib: false\nTag: {tag}\n",
        "entry_points.txt": "[console_scripts]\ndetmap = detmap.cli.main:main\n",
    }
    contents |= {f"{name}.dist-info/{file}": text.encode() for file, text in described.items()}
    lines = [f"{path},sha256={_digest(data)},{len(data)}\n" for path, data in contents.items()]
    contents[f"{name}.dist-info/RECORD"] = f"{''.join(lines)}{name}.dist-info/RECORD,,\n".encode()
    return {f"{name}-{tag}.whl": zipped(contents)}


def _dependencies() -> list[str]:
    """List what detmap requires. In a checkout, the metadata of an installation may be stale or absent."""
    package = Path(detmap.__path__[0])
    if (package / "configs").is_dir():
        return [each for each in metadata.requires(_DISTRIBUTION) or () if "extra ==" not in each]
    return list(tomllib.loads(package.with_name("pyproject.toml").read_text("utf-8"))["project"]["dependencies"])


def _digest(data: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=").decode()


def installer(last_lines: str = "") -> Files:
    """Return the wheel, the present versions of its dependencies, and a Dockerfile that installs them."""
    names = sorted({re.split(r"[^\w.-]", each)[0] for each in _dependencies()})
    wheel = own_wheel()
    dockerfile = (
        f"FROM {BASE_IMAGE}\n"
        f"COPY {next(iter(wheel))} constraints.txt /wheel/\n"
        f"RUN pip install --no-cache-dir --constraint /wheel/constraints.txt /wheel/{next(iter(wheel))}\n"
    )
    pins = "".join(f"{name}=={metadata.version(name)}\n" for name in names)
    return {**wheel, "constraints.txt": pins, "Dockerfile": dockerfile + last_lines}


def reference_data(competition: Competition, log: FilesRead) -> Files:
    """Return the host's files that `log` lists, under a competition file that names them in their new place.

    Image files are left empty, and a table gives their sizes.
    """
    settings = competition.settings
    named = {os.path.abspath(path) for path in (*settings.files().values(), *settings.splits.values())}
    read = {os.path.abspath(path) for path in log.paths("file", "part", "folder")} - {os.path.abspath(competition.path)}
    paths = [Path(path) for path in sorted(named | read) if os.path.exists(path)]
    root = Path(os.path.commonpath([path.parent for path in paths]))

    def place(path: str | Path) -> str:
        return f"data/{Path(os.path.relpath(path, root)).as_posix()}"

    files: Files = {}
    for path in paths:
        is_empty = path.is_dir() or path.suffix.lower() in IMAGE_SUFFIXES
        files[place(path) + "/" * path.is_dir()] = b"" if is_empty else path.read_bytes()
    table = settings.as_table() | {name: place(path) for name, path in settings.files().items()}
    table["splits"] = {name: place(path) for name, path in settings.splits.items()}
    has_images = any(path.suffix.lower() in IMAGE_SUFFIXES for path in paths)
    if (
        has_images
        and isinstance(competition.task, DetectionTask)
        and (sizes := _size_table(competition.task.ground_truth))
    ):
        table["image_sizes"], files["image_sizes.csv"] = "image_sizes.csv", sizes
    files["competition.toml"] = tomli_w.dumps(table)
    if problem := next(_differences(competition, files), None):
        remedy = "Put all its files in one folder, and name them by relative paths, also inside a data.yaml."
        raise InputError(f"{competition.path} would not work on another machine: {problem}", remedy)
    return files


def _size_table(ground_truth: GroundTruth) -> str | None:
    """Return the known image sizes as a table for the setting `image_sizes`."""
    rows = enumerate([] if ground_truth.image_sizes is None else ground_truth.image_sizes.tolist())
    known = [(ground_truth.images.title(index), *size) for index, size in rows if not math.isnan(sum(size))]
    return as_csv([("file_name", "width", "height"), *known]) if known else None


def _differences(competition: Competition, files: Files) -> Iterator[str]:
    """Unpack and read the reference data as a worker will, and describe how it differs from the original."""
    with tempfile.TemporaryDirectory() as folder, recording(log := FilesRead()):
        zipfile.ZipFile(io.BytesIO(zipped(files))).extractall(folder)
        try:
            copy = Competition(Path(folder, "competition.toml"))
        except HostError as error:
            yield error.details.replace(os.path.join(folder, ""), "")
            return
        outside = (path for path in log.paths("file", "part") if not Path(os.path.abspath(path)).is_relative_to(folder))
        yield from (f"it needs {path}." for path in outside if os.path.exists(path) and not _is_preset(path))
        if (hash_answers(copy), copy.task.kit()[1]) != (hash_answers(competition), competition.task.kit()[1]):
            yield "a copy of its files gives another ground truth."


def _is_preset(path: str) -> bool:
    return path.endswith(".toml") and Path(path).parent.name == "configs"

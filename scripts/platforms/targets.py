"""The emulated platforms: how each gets its Python, compiles the kernels and starts a program."""

import os
import shlex
import shutil
import subprocess
import sys
import tomllib
from abc import ABC, abstractmethod
from importlib.metadata import distributions
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PYTHON_VERSION = f"{sys.version_info.major}.{sys.version_info.minor}"

# Wine 8 lacks this function of Windows 10, which python-calamine needs, like all Rust code.
PROCESS_PRNG = b"""
#include <windows.h>
#include <ntsecapi.h>
__declspec(dllexport) BOOL ProcessPrng(void *data, SIZE_T size) { return RtlGenRandom(data, size); }
"""


class Target(ABC):
    """A platform, with everything that it needs in a folder of its own under `build/platforms`."""

    conda_platform: str
    wheel_platforms: tuple[str, ...]
    compiler: str
    emulator: str
    site_packages: str

    def __init__(self) -> None:
        self.folder = ROOT / "build" / "platforms" / type(self).__name__.lower()
        self.prefix = self.folder / "python"
        self.tree = self.folder / "tree"  # a copy of the checkout, so that editing can go on during a long run

    @abstractmethod
    def build_options(self) -> list[str]:
        """Return the options of `build_ext` that lead to this platform's headers and libraries."""

    @abstractmethod
    def python_command(self) -> list[str]:
        """Return the command that starts this platform's Python."""

    def environment(self) -> dict[str, str]:
        """Return the environment variables for this platform's Python, without the settings of the host's."""
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("PYTHON")}
        return inherited | {"OPENBLAS_NUM_THREADS": "1"}

    def install(self) -> None:
        """Install Python and the dependencies, in the versions that the host has, unless they are there already."""
        requirements = "\n".join(_requirements())
        installed = self.folder / "requirements.txt"
        if installed.exists() and installed.read_text() == requirements:
            return
        shutil.rmtree(self.prefix, ignore_errors=True)
        conda = ["micromamba", "create", "--quiet", "--yes", "--no-pyc", "--override-channels", "-c", "conda-forge"]
        conda += ["--root-prefix", self.folder / "conda", "--prefix", self.prefix, "--platform", self.conda_platform]
        subprocess.run([*conda, f"python={PYTHON_VERSION}"], check=True)

        constraints = self.folder / "constraints.txt"
        constraints.write_text("".join(f"{each.name}=={each.version}\n" for each in distributions()))
        pip = ["pip", "install", "--quiet", "--no-compile", "--no-warn-conflicts", "--upgrade", "--only-binary=:all:"]
        pip += ["--python-version", PYTHON_VERSION, *(f"--platform={tag}" for tag in self.wheel_platforms)]
        pip += ["--constraint", constraints, "--target", self.prefix / self.site_packages]
        subprocess.run([*pip, *requirements.splitlines()], check=True)
        installed.write_text(requirements)

    def copy_checkout(self) -> None:
        """Replace the tree by the checkout as it is now, with the public data beside it if the checkout has that."""
        for path in list(self.tree.rglob("*")):
            if path.is_file() and path.suffix != ".pyc":  # bytecode takes long to make under emulation
                path.unlink()
        listing = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
        for name in subprocess.check_output(listing, cwd=ROOT, text=True).split("\0"):
            if (ROOT / name).is_file():
                (self.tree / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy2(ROOT / name, self.tree / name)
        public_data, link = ROOT.with_name("shared"), self.tree.with_name("shared")
        if public_data.is_dir() and not link.is_symlink():
            link.symlink_to(public_data)

    def compile_kernels(self) -> None:
        """Run `setup.py` with the cross-compiler. ccache skips the kernels that have not changed."""
        settings = {
            "CC": f"ccache {self.compiler}",
            "CCACHE_DIR": str(self.folder / "ccache"),
            "CFLAGS": "-DNDEBUG",  # in place of the flags that the host's Python was built with
            "LDSHARED": f"{self.compiler} -shared",
        }
        build = [sys.executable, "setup.py", "--quiet", "build_ext", "--parallel=1", *self.build_options()]
        build += [f"--build-lib={self.tree}", f"--build-temp={self.folder / 'objects'}"]
        subprocess.run(build, cwd=ROOT, env=os.environ | settings, check=True)

    def run_python(self, *arguments: str) -> int:
        """Run this platform's Python in the tree, pass its output on, and return its exit status."""
        # Under Wine, Python cannot start if a standard stream is a file that Linux opened, so all three are pipes.
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        command = [*self.python_command(), *arguments]
        with subprocess.Popen(command, cwd=self.tree, env=self.environment(), **pipes) as process:
            process.stdin.close()
            while output := process.stdout.read1():
                sys.stdout.buffer.write(output)
                sys.stdout.flush()
        return process.returncode


class Windows(Target):
    """Windows on x86-64: MinGW compiles, and Wine runs."""

    conda_platform = "win-64"
    wheel_platforms = ("win_amd64",)
    compiler = "x86_64-w64-mingw32-gcc"
    emulator = "wine"
    site_packages = "Lib/site-packages"

    def install(self) -> None:
        super().install()
        if not (library := self.prefix / "bcryptprimitives.dll").exists():
            subprocess.run([self.emulator, "winecfg", "/v", "win10"], env=self.environment(), check=True)
            subprocess.run([self.compiler, "-shared", "-xc", "-", "-o", library], input=PROCESS_PRNG, check=True)

    def build_options(self) -> list[str]:
        libraries = [f"--library-dirs={self.prefix}", "--libraries=:python3.dll"]
        return [f"--include-dirs={self.prefix / 'include'}", "--define=MS_WIN64", *libraries]

    def compile_kernels(self) -> None:
        super().compile_kernels()
        for kernel in list(self.tree.rglob("*.abi3.so")):  # setuptools names them as the host would
            kernel.rename(kernel.with_name(kernel.name.replace(".abi3.so", ".pyd")))

    def python_command(self) -> list[str]:
        return [self.emulator, str(self.prefix / "python.exe")]

    def environment(self) -> dict[str, str]:
        return super().environment() | {
            "LC_ALL": "C.UTF-8",  # for the names of files; programs still get Windows' code page 1252
            "WINEDEBUG": "-all",
            # Use Microsoft's own C library, which conda brings. Add no .NET, no browser and no desktop menus.
            "WINEDLLOVERRIDES": "ucrtbase=n,b;mscoree,mshtml,winemenubuilder.exe=",
            "WINEPATH": str(self.prefix / "Library" / "bin"),
            "WINEPREFIX": str(self.folder / "wine"),
        }


class Arm(Target):
    """Linux on 64-bit ARM: GCC cross-compiles, and QEMU runs."""

    conda_platform = "linux-aarch64"
    wheel_platforms = ("manylinux2014_aarch64", *(f"manylinux_2_{glibc}_aarch64" for glibc in range(17, 37)))
    compiler = "aarch64-linux-gnu-gcc"
    emulator = "qemu-aarch64"
    site_packages = f"lib/python{PYTHON_VERSION}/site-packages"

    def build_options(self) -> list[str]:
        return [f"--include-dirs={self.prefix / 'include' / f'python{PYTHON_VERSION}'}"]

    def python_command(self) -> list[str]:
        """Write a script that becomes `sys.executable`, so that child processes are emulated too."""
        script, python = self.prefix / "bin" / "emulated-python", self.prefix / "bin" / f"python{PYTHON_VERSION}"
        qemu = f"{self.emulator} -cpu neoverse-n1 -L /usr/aarch64-linux-gnu"
        script.write_text(f'#!/bin/sh\nexec {qemu} -0 "$0" {shlex.quote(str(python))} "$@"\n')
        script.chmod(0o755)
        return [str(script)]

    def environment(self) -> dict[str, str]:
        beyond_qemu = [
            "tests/formats/test_data_sets.py::test_a_stray_cell_far_away_is_refused",  # it ignores limits on memory
            "tests/test_stress.py::test_a_fork_after_a_call",  # it aborts when a forked process starts a thread
        ]
        deselected = " ".join(f"--deselect={test}" for test in beyond_qemu)
        return super().environment() | {"PYTEST_ADDOPTS": deselected, "PYTHONPATH": str(self.tree)}


TARGETS = {"windows": Windows, "arm": Arm}


def _requirements() -> list[str]:
    """List what the README's tests need."""
    settings = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))
    for_windows = ["colorama", "tzdata"]  # pip would leave them out, since it evaluates markers for the host
    return [*settings["project"]["dependencies"], *settings["dependency-groups"]["dev"], *for_windows]

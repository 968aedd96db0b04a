"""The Pythons that tests run on: tox's own, or one under Wine, qemu or a sanitizer."""

import os
import shlex
import shutil
import sys
import sysconfig
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ci import tools
from ci.build import PYPROJECT
from ci.shell import Argument, pip, run, write_script


@dataclass(frozen=True)
class Interpreter:
    command: Sequence[Argument] = (sys.executable,)
    # What goes before any other program built for the same target.
    emulator: Sequence[Argument] = ()
    env: Mapping[str, str] = field(default_factory=dict)
    site_packages: Path = Path(sysconfig.get_path("platlib"))


def install(wheel: Path) -> None:
    """Installs the wheel into tox's environment, over any earlier build."""
    pip("uninstall", "--yes", "tfenv")
    pip("install", wheel)


def _launcher(path: Path, *words: Argument, python: Argument, setup: Sequence[str] = ()) -> Path:
    """A script that is its own sys.executable, so that child Pythons start the same way.

    `words` end with the option that sets argv[0].
    """
    prefix = shlex.join(map(str, words))
    return write_script(path, *setup, f'exec {prefix} "$0" {shlex.quote(str(python))} "$@"')


def _link_or_copy(source: str, target: str) -> None:
    try:
        os.link(source, target)
    except OSError:
        shutil.copy2(source, target)


def _private_copy(prefix: Path) -> Path:
    """A copy in tox's environment, so that checkouts do not install over each other."""
    # Two levels down, or python.exe would take tox's pyvenv.cfg for its own.
    copy = Path(sys.prefix, "target/python")
    if not copy.exists():
        staged = copy.with_suffix(".part")
        shutil.rmtree(staged, ignore_errors=True)
        shutil.copytree(prefix, staged, symlinks=True, copy_function=_link_or_copy)
        staged.rename(copy)
    return copy


def _install_foreign(wheel: Path, site: Path, target: Sequence[str], *extra: str) -> None:
    command = ("install", "--target", site, "--upgrade", "--only-binary=:all:", "--no-compile")
    requirements = [
        *PYPROJECT["project"]["dependencies"],
        *PYPROJECT["dependency-groups"]["test"],
        *extra,
    ]
    installed = site / "requirements.txt"
    if not installed.exists() or installed.read_text().splitlines() != requirements:
        pip(*command, *target, *requirements)
        installed.write_text("\n".join(requirements))
    pip(*command, *target, "--no-deps", wheel)


def under_wine(wheel: Path) -> Interpreter:
    home = _private_copy(tools.WINDOWS_PYTHON.path.parent)
    # Micromamba on Linux unpacks pip into lib/, which Wine then takes for Lib/.
    shutil.rmtree(home / "lib", ignore_errors=True)
    site = home / "Lib/site-packages"
    # pip reads markers for the host, and so misses what pytest needs only on Windows.
    _install_foreign(
        wheel, site, ["--platform=win_amd64", "--python-version=3.11"], "colorama", "tzdata"
    )
    return Interpreter(
        command=(tools.WINE.path, home / "python.exe"),
        emulator=(tools.WINE.path,),
        env={**tools.WINE_ENVIRONMENT, "WINEPATH": f"Z:{home};Z:{home / 'Library/bin'}"},
        site_packages=site,
    )


def under_qemu_arm64(wheel: Path) -> Interpreter:
    home = _private_copy(tools.ARM64_PYTHON.path.parent.parent)
    site = home / "lib/python3.12/site-packages"
    platforms = [f"{name}_aarch64" for name in ("manylinux_2_28", "manylinux2014", "linux")]
    _install_foreign(
        wheel, site, [*(f"--platform={p}" for p in platforms), "--python-version=3.12"]
    )
    # qemu's default CPU is slow to emulate, and NumPy's SVE code gives wrong products on it.
    qemu = (tools.QEMU_ARM64.path, "-cpu", "cortex-a72", "-L", "/usr/aarch64-linux-gnu")
    launcher = _launcher(
        home / "bin/python-qemu",
        # Python's own modules need a newer libstdc++ than the cross compiler's.
        *(*qemu, "-E", f"LD_LIBRARY_PATH={home / 'lib'}", "-0"),
        python=home / "bin/python3.12",
    )
    return Interpreter((launcher,), qemu, {"TFENV_TEST_EMULATOR": shlex.join(map(str, qemu))}, site)


def under_qemu_nehalem(wheel: Path) -> Interpreter:
    install(wheel)
    qemu = (tools.QEMU_X86_64.path, "-cpu", "Nehalem")
    launcher = _launcher(Path(sys.prefix, "bin/python-qemu"), *qemu, "-0", python=sys.executable)
    return Interpreter((launcher,), qemu, {"TFENV_TEST_EMULATOR": shlex.join(map(str, qemu))})


def under_asan(wheel: Path) -> Interpreter:
    install(wheel)
    # ASan must load first, and it looks for the C++ runtime at once. Unlike LD_PRELOAD, the
    # loader's option stays out of the programs that the tests start.
    preload = ":".join(
        run(tools.GXX.path, f"-print-file-name={library}", quiet=True).strip()
        for library in ("libasan.so", "libstdc++.so")
    )
    launcher = _launcher(
        Path(sys.prefix, "bin/python-asan"),
        *("/lib64/ld-linux-x86-64.so.2", "--preload", preload, "--argv0"),
        python=sys.executable,
        # CPython never frees much of itself; leaks are checked in the native tests.
        setup=[
            "export ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1",
            "export PYTHONMALLOC=malloc",  # ASan cannot see into CPython's own pools.
        ],
    )
    return Interpreter((launcher,), env={"TFENV_TEST_SANITIZER": "address"})

"""`scripts/obtain`, in a copy of the checkout, with stand-ins for the package managers."""

import os
import shutil
import subprocess

import pytest

from tests.chart.rendering import program
from tests.support.cluster import ROOT

ORDINARY = "bash env dirname mkdir rm ln id uname chmod cp touch"
CONDA = """
while [ "$1" != --prefix ]; do shift; done
mkdir -p "$2/bin" "$HOME/.conda" && touch "$HOME/.conda/environments.txt"
printf '#!/usr/bin/env bash\\necho from conda' >"$2/bin/widget" && chmod +x "$2/bin/widget"
"""


class Machine:
    """Its PATH has only ordinary commands, and `sudo`, which must never be called."""

    def __init__(self, folder):
        self.bin, self.home, self.checkout = folder / "bin", folder / "home", folder / "a checkout"
        self.calls = folder / "calls"
        for each in (self.bin, self.home, self.checkout / "scripts"):
            each.mkdir(parents=True)
        shutil.copy(ROOT / "scripts/obtain", self.checkout / "scripts")
        for name in ORDINARY.split():
            (self.bin / name).symlink_to(program(name))
        self.add("sudo", "exit 1")

    def add(self, name, script):
        record = f'echo {name} "$@" >>"{self.calls}"'
        (self.bin / name).write_text(f"#!/usr/bin/env bash\n{record}\n{script}")
        (self.bin / name).chmod(0o755)

    def obtain(self):
        done = subprocess.run(
            [self.checkout / "scripts/obtain", "widget"],
            env={"PATH": str(self.bin), "HOME": str(self.home)},
            capture_output=True,
            text=True,
        )
        assert not {"sudo", "install"} & set(self.calls.read_text().split())
        assert not os.listdir(self.home)
        return done

    def widget(self):
        return subprocess.check_output([self.checkout / ".tools/bin/widget"], text=True)


@pytest.fixture
def machine(tmp_path):
    return Machine(tmp_path)


def test_conda_forge_is_the_only_channel_and_the_home_folder_is_left_alone(machine):
    machine.add("micromamba", CONDA)
    assert machine.obtain().returncode == 0
    assert machine.widget() == "from conda\n"
    assert "--override-channels --channel conda-forge widget" in machine.calls.read_text()


def offer_debian_package(machine, script):
    package = machine.bin.parent / "widget"
    for name, text in {
        "DEBIAN/control": "Package: widget\nVersion: 1\nArchitecture: all\n",
        "usr/bin/widget": f"#!/bin/sh\n{script}\n",
    }.items():
        (package / name).parent.mkdir(parents=True)
        (package / name).parent.chmod(0o755)
        (package / name).write_text(text)
        (package / name).chmod(0o755)
    subprocess.run([program("dpkg-deb"), "--build", package], check=True, capture_output=True)
    for name in ("dpkg-deb", "tar"):
        (machine.bin / name).symlink_to(program(name))
    machine.add("micromamba", "exit 1")
    machine.add("apt-get", f'[[ $* != *download* ]] || cp "{package}.deb" .')


def test_a_debian_package_is_unpacked_and_not_installed(machine):
    offer_debian_package(machine, "echo from debian")
    assert machine.obtain().returncode == 0
    assert machine.widget() == "from debian\n"
    apt_calls = [call for call in machine.calls.read_text().splitlines() if call.startswith("apt")]
    assert len(apt_calls) == 2
    assert all(f"Dir::State::Lists={machine.checkout}/.tools/" in call for call in apt_calls)


def test_a_program_that_does_not_run_unpacked_is_asked_for(machine):
    offer_debian_package(machine, "exit 127")
    done = machine.obtain()
    assert done.returncode == 1
    assert "Could not obtain widget. Install it" in done.stderr
    assert not os.listdir(machine.checkout / ".tools/bin")

"""The wheel, the set-up script and `qpwm doctor`."""

import os
import shutil
import subprocess
import sys
import zipfile

import pytest
from typer.testing import CliRunner

from qpwm.cli import doctor
from qpwm.cli.main import app
from tests.running import ROOT

# Stands in for Python and for the pip of the venv that it makes. It records what pip is asked for.
PYTHON = """#!/bin/bash
if [[ $2 == venv ]]; then mkdir -p .venv/bin; cp "$0" .venv/bin/python; fi
if [[ $2 == pip ]]; then echo "$*" >> asked; fi
if [[ -f cut-short && $* == *editable* ]]; then kill -9 $$; fi
"""


def test_qpwm_run_works_from_a_wheel_in_an_empty_folder(tmp_path):
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path],
        cwd=ROOT,
        check=True,
    )
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(site := tmp_path / "site packages")
    (folder := tmp_path / "my study").mkdir()
    (folder / "mine.yaml").write_bytes(b"\xef\xbb\xbfpreset: smoke\r\ndomains: Key-Box\r\n")
    target = "results/smoke/data/keybox/train/replay.zarr"
    command = [sys.executable, "-c", "from qpwm.cli.main import main; main()", "run", target]
    command += ["--configfile", "mine.yaml"]
    done = subprocess.run(
        command,
        cwd=folder,
        env=os.environ | {"PYTHONPATH": str(site)},
        capture_output=True,
        text=True,
    )
    assert (folder / target).exists(), done.stderr
    assert "2 jobs done in" in done.stderr and (site / "snakemake_logger_plugin_qpwm").is_dir()
    assert f"{site}/qpwm/_workflow/" in "".join(
        p.read_text() for p in folder.glob(".snakemake/metadata/*")
    )
    assert (site / "qpwm/study/workflow/costs.csv").exists()
    assert (site / "qpwm/_workflow/workflow/profiles/slurm/config.yaml").exists()


def test_the_command_and_the_package_load_without_torch():
    code = "import sys, qpwm.cli.main; print({'torch', 'pandas', 'zarr'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


@pytest.fixture
def set_up(tmp_path):
    shutil.copytree(ROOT / "envs", tmp_path / "envs")
    shutil.copy(ROOT / "pyproject.toml", tmp_path)

    def run(gpu=False, **variables):
        for name, text in {
            "python3": PYTHON,
            "nvidia-smi": f"#!/bin/sh\nexit {int(not gpu)}",
        }.items():
            (tmp_path / name).write_text(text)
            (tmp_path / name).chmod(0o755)
        (tmp_path / "asked").write_text("")
        script = ["bash", "-euc", "source envs/setup.sh; set_up all"]
        subprocess.run(script, cwd=tmp_path, env={"PATH": f"{tmp_path}:{os.defpath}", **variables})
        return (tmp_path / "asked").read_text()

    return run


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere torch has one build")
def test_the_set_up_picks_torchs_build_and_installs_once(set_up):
    assert "+cpu" in set_up()
    assert set_up() == set_up(gpu=True) == ""
    asked = set_up(QPWM_TORCH="cuda")
    assert "editable" in asked and "+cpu" not in asked


def test_an_install_that_was_cut_short_starts_over(set_up, tmp_path):
    (tmp_path / "cut-short").touch()
    assert "+cpu" not in set_up(gpu=True)
    (tmp_path / "cut-short").rename(half_written := tmp_path / ".venv/package")
    asked = set_up()  # as on a login node: the first choice of torch holds
    assert "editable" in asked and "+cpu" not in asked and not half_written.exists()
    assert set_up(gpu=True) == ""


def test_the_doctor_says_what_to_do(monkeypatch, tmp_path):
    answers = {doctor._CUDA: (True, "|"), "-L": (True, "GPU 0")}
    monkeypatch.setattr(doctor, "_ask", lambda *command: answers.get(command[-1], (False, "no")))
    monkeypatch.setattr(doctor, "_LAPTOP_GB", 10**9)
    monkeypatch.setattr(shutil, "which", lambda name: None)
    result = CliRunner().invoke(app, ["doctor", "--results", str(tmp_path / "not/yet")])
    assert result.exit_code == 1
    for advice in (
        "apt-get install libegl1",
        "Install its CUDA build",
        "Install g++",
        "login node",
        "Make room",
    ):
        assert advice in result.output


def test_the_doctor_does_not_blame_gl_for_a_missing_package(monkeypatch, tmp_path):
    monkeypatch.setattr(doctor, "find_spec", lambda name: name != "miniworld")
    monkeypatch.setattr(doctor, "has_gl", lambda: True)
    monkeypatch.setattr(doctor, "_ask", lambda *command: (False, "no"))
    levels = {one.topic: one.level for one in doctor.findings(tmp_path)}
    assert (levels["packages"], levels["GL"]) == ("problem", "note")

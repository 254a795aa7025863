"""`voxlens explore` as a process."""

import os
import signal
import socket
import subprocess
import urllib.error
import urllib.request

import numpy as np
import psutil
import pytest

from benchmarks.served import COMMAND, served
from voxlens.cli import main
from voxlens.widgets import page


def fetch(url):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with opener.open(url, timeout=90) as response:
            return response.read().decode()
    except urllib.error.HTTPError as error:
        return error.read().decode()


@pytest.fixture
def scan(tmp_path, rng):
    np.save(tmp_path / "scan.npy", rng.random((100, 3)))
    return tmp_path / "scan.npy"


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_only_the_token_starts_a_kernel_and_a_signal_ends_it(scan, tmp_path, stop):
    (scratch := tmp_path / "scratch").mkdir()
    environment = os.environ | {"TMPDIR": str(scratch)}
    with served(scan, env=environment, stderr=subprocess.PIPE) as (url, process):
        server, (address, token) = psutil.Process(process.pid), url.split("?token=")
        listening = [c.laddr.ip for c in server.net_connections() if c.status == "LISTEN"]
        assert listening == ["127.0.0.1"]
        assert len(token) >= 32
        for refused in (address, f"{address}?token=wrong"):
            assert "kernelId" not in fetch(refused)
        assert not server.children()

        assert "Dashboard(100 points" in fetch(url)
        kernels = server.children(recursive=True)
        assert kernels
        process.send_signal(stop)
        assert process.wait(30) == 0
        assert not psutil.wait_procs(kernels, 10)[1]
        assert "Traceback" not in process.stderr.read()
    assert not list(scratch.glob("voxlens-*"))


def test_a_port_in_use_is_one_message(scan):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        command = [*COMMAND, scan, "--no-browser", "--port", str(taken.getsockname()[1])]
        result = subprocess.run(command, capture_output=True, text=True, timeout=90)
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (1, "", 1)
    assert "--port" in result.stderr


def test_wrong_usage_and_bad_files_fail_before_serving(tmp_path, capsys):
    assert main(["explore", "--port", "70000"]) == main(["explore", "--voxel-size", "0"]) == 2
    (tmp_path / "bad.las").write_text("nonsense")
    for name in ("bad.las", "absent.ply"):
        assert main(["explore", str(tmp_path / name)]) == 1
        assert name in capsys.readouterr().err


def test_a_file_that_fails_only_in_the_kernel_still_gives_a_page(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("void.npy", np.full((3, 3), np.nan))
    dashboard = page(str(tmp_path), "void.npy", None, None)
    assert "void.npy has no finite points" in dashboard._message.value
    dashboard.close()


def test_columns_name_the_given_file_also_after_a_reload(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("tempfile.tempdir", None)  # which a page sets
    rows = np.random.default_rng(0).random((50, 5), np.float32)
    rows.tofile("scan.bin")
    served = {}
    monkeypatch.setattr("voxlens.cli._server.serve", lambda given, *_, **__: served.update(given))
    assert main(["explore", "scan.bin", "--columns", "height,x,y,z,_"]) == 0
    for voxel_size in (10, 20):
        dashboard = page(str(tmp_path), memory=str(tmp_path / "tab"), **served)
        dashboard.voxel_size, dashboard.attribute = voxel_size, "height"
        assert dashboard.path.name == "scan.bin"
        np.testing.assert_allclose(dashboard.grid.centroids, [rows[:, 1:4].mean(axis=0)], 1e-5)
        dashboard.close()


def test_a_setting_is_kept_before_it_is_drawn(tmp_path, monkeypatch, rng):
    """A reload interrupts the kernel, perhaps while it draws."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("tempfile.tempdir", None)
    np.save("scan.npy", rng.random((200, 3)))
    arguments = str(tmp_path), "scan.npy", None, None, str(tmp_path / "tab")
    dashboard = page(*arguments)
    dashboard.color_by = "outliers"
    monkeypatch.setattr(dashboard, "_paint", lambda: signal.raise_signal(signal.SIGINT))
    with pytest.raises(KeyboardInterrupt):
        dashboard.analysis.sigmas = 1.25
    reloaded = page(*arguments)
    assert reloaded.analysis.sigmas == 1.25
    dashboard.close()
    reloaded.close()

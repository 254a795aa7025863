"""`voxlens explore` as a process."""

import json
import os
import signal
import socket
import subprocess
import urllib.error
import urllib.request

import numpy as np
import psutil
import pytest
import zmq
from jupyter_client import KernelManager

from benchmarks.served import COMMAND, served
from voxlens.cli import main
from voxlens.widgets import page
from widget_user import control, enter, upload, words


def fetch(url):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with opener.open(url, timeout=90) as response:
            return response.read().decode()
    except urllib.error.HTTPError as error:
        return error.read().decode()


def security_of(port):
    """The mechanism that a ZeroMQ socket names in its greeting, by ZMTP 3."""
    with socket.create_connection(("127.0.0.1", port), timeout=30) as connection:
        connection.sendall(b"\xff" + bytes(8) + b"\x7f\x03")
        return connection.makefile("rb").read(32)[12:].rstrip(b"\0")


@pytest.fixture
def scan(tmp_path, rng):
    np.save(tmp_path / "scan.npy", rng.random((100, 3)))
    return tmp_path / "scan.npy"


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_only_the_token_starts_a_kernel_which_is_encrypted_and_a_signal_ends_it(
    scan, tmp_path, stop
):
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
        (connection,) = scratch.glob("voxlens-*/**/kernel-*.json")
        ports = [n for key, n in json.loads(connection.read_text()).items() if "_port" in key]
        assert [security_of(port) for port in ports] == [b"CURVE"] * 5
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


@pytest.mark.parametrize("package", ["ipykernel", "jupyter-client", "pyzmq"])
def test_without_encryption_nothing_is_served(scan, monkeypatch, capsys, package):
    monkeypatch.setattr("voxlens.cli._server._Server", None)  # so that serving fails, not hangs
    if package == "ipykernel":
        spec = {"argv": ["python"], "display_name": "Python", "metadata": {"debugger": True}}
        monkeypatch.setattr("ipykernel.kernelspec.get_kernel_dict", lambda: spec)
    elif package == "jupyter-client":
        monkeypatch.delattr(KernelManager, "transport_encryption")
    else:
        monkeypatch.setattr(zmq, "has", lambda capability: False)
    assert main(["explore", str(scan), "--no-browser"]) == 1
    said = capsys.readouterr().err
    assert "must be encrypted" in said
    assert package in said.split("Run: pip install")[1]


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


def test_a_reload_keeps_columns_that_were_typed_and_only_the_last_upload(
    tmp_path, monkeypatch, rng
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("tempfile.tempdir", None)
    np.save("wide.npy", rows := rng.random((3, 20)))
    arguments = str(tmp_path), "wide.npy", 1e-6, None, str(tmp_path / "tab")
    dashboard = page(*arguments)
    assert "the Columns box" in words(dashboard, "message")
    for names in ("x,y,z", "z,y,x"):
        enter(dashboard, "Columns", names + ",_" * 17)
        assert dashboard.path.name == "wide.npy"
        upload(dashboard, tmp_path / "wide.npy")
    assert control(dashboard, "Columns").layout.display is None
    enter(dashboard, "Columns", "y,x,z" + ",_" * 17)
    reloaded = page(*arguments)
    reloaded.voxel_size = 1e-6
    np.testing.assert_array_equal(reloaded.grid.centroids, rows[:, [1, 0, 2]])
    assert len(list(tmp_path.glob("tab/**/wide.npy"))) == 1
    dashboard.close()
    reloaded.close()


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

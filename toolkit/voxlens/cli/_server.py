"""The dashboard under Voilà: on loopback, behind a token, with its kernels' traffic encrypted."""

import html
import json
import logging
import os
import re
import secrets
import shutil
import signal
import tempfile
import threading
import webbrowser
from functools import partial
from importlib.resources import files
from pathlib import Path
from typing import Any

import nbformat
import zmq
from jupyter_client import KernelManager
from jupyter_client.kernelspec import KernelSpecManager
from tornado.httpserver import HTTPServer
from tornado.ioloop import IOLoop
from tornado.netutil import bind_sockets
from traitlets import default
from traitlets.config import Config
from voila.app import Voila

_LOOPBACK = "127.0.0.1"
# Any other that is installed would only slow the page.
_EXTENSIONS = [
    "@voila-dashboards/widgets-manager8",
    "@jupyter-widgets/jupyterlab-manager",
    "anywidget",
]


class _ThisPython(KernelSpecManager):
    """With no folders to search, the only kernel is the interpreter that has voxlens."""

    @default("kernel_dirs")
    def _none(self) -> list[str]:
        return []


class _Server(Voila):
    """Voilà's own `listen` neither tells the port that it got nor gives the browser the token."""

    @default("config_file_paths")
    def _no_config_files(self) -> list[str]:
        return []  # one could lift the token

    def listen(self) -> None:
        self.ioloop = IOLoop.current()
        try:
            try:
                sockets = bind_sockets(self.port, _LOOPBACK)
            except OSError as error:
                reason = f"cannot listen on port {self.port}: {error.strerror}"
                raise OSError(f"{reason}; choose another with --port") from None
            HTTPServer(self.app).add_sockets(sockets)
            for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
                self.ioloop.asyncio_loop.add_signal_handler(number, self.ioloop.stop)  # type: ignore[attr-defined]
            url = f"http://{_LOOPBACK}:{sockets[0].getsockname()[1]}/?token={self.token}"
            print(f"The dashboard is at {url}\nPress Ctrl-C to stop it.", flush=True)
            if self.open_browser:
                _open_in_browser(url, Path(self.root_dir))
            self.ioloop.start()
        finally:
            self.stop()


def serve(arguments: dict, port: int, open_browser: bool) -> None:
    """`page(**arguments)`, until Ctrl-C or SIGTERM ends the kernels too. Port 0 is any."""
    _check_encryption()
    with tempfile.TemporaryDirectory(prefix="voxlens-") as name:
        folder = Path(name)
        _install_template(folder)
        config = Config()
        config.VoilaConfiguration.template = "voxlens"
        config.VoilaConfiguration.kernel_spec_manager_class = _ThisPython
        config.VoilaConfiguration.extension_allowlist = _EXTENSIONS
        config.VoilaConfiguration.file_allowlist = []
        config.VoilaConfiguration.prelaunch_hook = partial(_prepare_page, folder, arguments)
        config.KernelManager.transport_encryption = "required"
        server = _Server(
            config=config,
            port=port,
            token=secrets.token_hex(24),
            open_browser=open_browser,
            connection_dir_root=name,
            log_level=logging.ERROR,
        )
        logging.getLogger("tornado").setLevel(logging.ERROR)
        server.initialize([str(_write_notebook(folder))])
        server.start()


def _check_encryption() -> None:
    """A kernel's ports take no token, so without encryption any local user could read the scan.

    Jupyter would fail only once a page is opened, or else ignore a setting that it does not know.
    """
    declared = _ThisPython().get_kernel_spec("python3").metadata.get("supported_encryption", ())
    if "curve" not in declared:
        cause, remedy = "this ipykernel is too old", 'pip install --upgrade "ipykernel>=7.3"'
    elif not hasattr(KernelManager, "transport_encryption"):
        cause = "this jupyter-client is too old"
        remedy = 'pip install --upgrade "jupyter-client>=8.10"'
    elif not zmq.has("curve"):
        cause = "this pyzmq was built without CurveZMQ"
        remedy = "pip install --force-reinstall --only-binary pyzmq pyzmq"
    else:
        return
    raise ImportError(
        f"the dashboard's traffic must be encrypted, or other users of this machine could read "
        f"the scan, but {cause}. Run: {remedy}"
    )


def _install_template(folder: Path) -> None:
    template = folder / "voila" / "templates" / "voxlens"
    template.mkdir(parents=True)
    (template / "conf.json").write_text(json.dumps({"base_template": "lab"}))
    page = files("voxlens.cli").joinpath("page.html.j2")
    (template / "index.html.j2").write_bytes(page.read_bytes())
    searched = [str(folder), os.environ.get("JUPYTER_PATH")]
    os.environ["JUPYTER_PATH"] = os.pathsep.join(filter(None, searched))


def _write_notebook(folder: Path) -> Path:
    kernel = {"name": "python3", "display_name": "Python", "language": "python"}
    notebook = nbformat.v4.new_notebook(metadata={"kernelspec": kernel})
    nbformat.write(notebook, folder / "voxlens.ipynb")
    return folder / "voxlens.ipynb"


def _prepare_page(folder: Path, arguments: dict, request: Any, notebook: Any, cwd: str) -> None:
    """Each page gets a new name for its URL, and a folder in which to keep what it shows.

    It starts from what the page that is named in its URL has kept. A reload cannot be told from a
    copy of the address in another tab, so that page's folder stays as it is.
    """
    request.xsrf_token  # noqa: B018 - sets the cookie that a closing page needs to end its kernel
    before, notebook.metadata.tab = request.get_argument("tab", ""), secrets.token_hex(8)
    memory = folder / notebook.metadata.tab
    if re.fullmatch("[0-9a-f]{16}", before) and (folder / before / "kept").exists():
        shutil.copytree(folder / before / "kept", memory / "kept", copy_function=os.link)
    given = arguments | {"folder": str(Path.cwd()), "memory": str(memory)}
    code = f"from voxlens.widgets import page\npage(**{given!a})"
    notebook.cells = [nbformat.v4.new_code_cell(code)]


def _open_in_browser(url: str, folder: Path) -> None:
    """Through a private file: other users can read a command line, and so a token on it."""
    redirect = folder / "open.html"
    redirect.write_text(f'<meta http-equiv="refresh" content="0;url={html.escape(url)}">')
    threading.Thread(target=webbrowser.open, args=[redirect.as_uri()], daemon=True).start()

"""A 3-D view, and widgets that explain a table, a search or a blend, for JupyterLab and Voilà."""

from voxlens.runtime import require

require("ipywidgets", "notebook")
require("anywidget", "notebook")
require("markupsafe", "notebook")

from voxlens.widgets._dashboard import explore  # noqa: E402
from voxlens.widgets._load import LoadFactorInspector  # noqa: E402
from voxlens.widgets._neighbors import NeighborInspector  # noqa: E402
from voxlens.widgets._page import page  # noqa: E402, F401 - for `voxlens explore`
from voxlens.widgets._probes import ProbeInspector  # noqa: E402
from voxlens.widgets._view import View, show  # noqa: E402

__all__ = ["LoadFactorInspector", "NeighborInspector", "ProbeInspector", "View", "explore", "show"]

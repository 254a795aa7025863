"""Which of a LAS file's records hold its CRS. This much is known without loading laspy."""

from typing import Any

PROJECTION_USER = "LASF_Projection"
_LIBLAS_WKT = ("liblas", 2112)


def describes_crs(record: dict[str, Any]) -> bool:
    user = record["user_id"]
    return user == PROJECTION_USER or (user, record["record_id"]) == _LIBLAS_WKT

"""Our NetCDF reader and writer against xarray's."""

import io

import numpy as np
import xarray as xr

from qqw_bayes.inference import netcdf


def test_each_side_reads_what_the_other_wrote():
    variables = {
        "alpha[café]": (("draw", "subject"), [[0.5, np.nan], [np.inf, 1.0]]),
        "settled": ("subject", [True, False]),
        "count": ("draw", np.array([1, 2], dtype=np.int8)),
    }
    group = xr.Dataset(variables, {"subject": ["007", "Zoë"], "draw": [0, 1]}, {"about": "é"})
    tree = xr.DataTree.from_dict({"one": group, "other": group.isel(draw=[1])})
    tree.attrs = {"version": 2, "text": "x" * 100_000}
    ours, theirs = netcdf.to_bytes(tree), bytes(tree.to_netcdf(engine="h5netcdf"))
    for found in (
        xr.load_datatree(io.BytesIO(ours), engine="h5netcdf"),
        netcdf.from_bytes(ours),
        netcdf.from_bytes(theirs),
    ):
        found.attrs.pop("_NCProperties", None)
        assert found.identical(tree)
        assert [found["one"][name].dtype for name in variables] == [float, bool, np.int8]

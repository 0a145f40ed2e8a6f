"""Write and read a tree as NetCDF-4, which is HDF5 with a dimension scale for each axis.

xarray does so through h5netcdf, which spends several milliseconds on each of a fit's many small
variables. These trees have one level of groups, and a coordinate for every axis.
"""

import io
import posixpath
from typing import Any

import h5py
import numpy as np
import xarray as xr


def to_bytes(tree: xr.DataTree) -> bytes:
    """The file's content. HDF5 crashes when a disk fills under it, so it is built in memory."""
    content = io.BytesIO()
    # NetCDF's own library changes only files that keep their order of creation.
    with h5py.File(content, "w", track_order=True) as file:
        file.attrs.update(tree.attrs)
        for name, node in tree.children.items():
            group = file.create_group(name, track_order=True)
            group.attrs.update(node.attrs)
            scales = {axis: _write(group, axis, node.variables[axis]) for axis in node.dims}
            for axis, scale in scales.items():
                scale.make_scale(axis)
            for key, variable in node.variables.items():
                if key not in scales:
                    dataset = _write(group, key, variable)
                    for dimension, axis in zip(dataset.dims, variable.dims, strict=True):
                        dimension.attach_scale(scales[axis])
    return content.getvalue()


def _write(group: h5py.Group, name: Any, variable: xr.Variable) -> h5py.Dataset:
    values = variable.to_numpy()
    if values.dtype.kind in "OU":
        values = values.astype(object).astype(h5py.string_dtype())
    flags = values.dtype == bool
    dataset = group.create_dataset(
        name, data=values.astype(np.int8) if flags else values, track_order=True
    )
    if flags:
        dataset.attrs["dtype"] = "bool"  # as xarray marks them
    return dataset


def from_bytes(content: bytes) -> xr.DataTree:
    with h5py.File(io.BytesIO(content), "r") as file:
        groups = {name: _read(node) for name, node in file.items() if isinstance(node, h5py.Group)}
        return xr.DataTree.from_dict(groups | {"/": xr.Dataset(attrs=_attributes(file))})


def _read(group: h5py.Group) -> xr.Dataset:
    datasets = {name: node for name, node in group.items() if isinstance(node, h5py.Dataset)}
    # HDF5 would search the file for the name of each variable's every axis.
    variables, names = {}, {dataset.id: name for name, dataset in datasets.items()}
    for name, dataset in datasets.items():
        # An axis without a coordinate has a scale that holds nothing.
        if b"not a netCDF variable" in np.bytes_(dataset.attrs.get("NAME", b"")):
            continue
        values = (dataset.asstr() if h5py.check_string_dtype(dataset.dtype) else dataset)[()]
        if "dtype" in dataset.attrs and _attributes(dataset)["dtype"] == "bool":
            values = values.astype(bool)
        scales = [dataset] if dataset.is_scale else [axis[0] for axis in dataset.dims]
        variables[name] = ([names.get(x.id) or posixpath.basename(x.name) for x in scales], values)
    return xr.Dataset(variables, attrs=_attributes(group))


def _attributes(node: h5py.HLObject) -> dict[str, Any]:
    found = {
        k: x.item() if isinstance(x, np.ndarray) and x.size == 1 else x
        for k, x in node.attrs.items()
    }
    return {k: x.decode() if isinstance(x, bytes) else x for k, x in found.items()}

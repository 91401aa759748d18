"""Trees over Dask tables. Only this package imports Dask, and only a Dask table leads here.

`fitting` drives a fit from the client, and is the place to start. docs/dask.md has the method.
"""

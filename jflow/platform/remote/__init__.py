"""Files that fsspec reaches. Only `platform/storage.py` uses this folder."""

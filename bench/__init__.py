"""Compares phalloc with other allocators. See `python3 -m bench --help`."""

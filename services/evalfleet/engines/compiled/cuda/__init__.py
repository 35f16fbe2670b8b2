"""Whole classic-control episodes on a GPU. Only `engine` runs in a worker."""

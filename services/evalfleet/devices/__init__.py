"""Where a worker sends its arithmetic: its own CPU, or a GPU that one process owns for all.

A worker reaches that process through a socket that the pool holds open at both ends, so that it
outlasts the process and has no name for a stranger to find. For each task the worker passes another
socket and some shared memory through it. Closing that socket frees all that the task held.
"""

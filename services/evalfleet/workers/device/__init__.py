"""One process owns each GPU, and the workers send it their arithmetic.

A worker reaches it through a *door*: a socket that the pool holds open at both ends, so that it
outlasts the process and has no name for a stranger to find. For each task the worker passes a
socket and some shared memory through the door. Closing that socket frees all that the task held.
"""

"""What turns observations into actions: native kernels, torch, or a team of actors."""

"""The compiled forward passes, shared by the Gymnasium and the compiled engine."""

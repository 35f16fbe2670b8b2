"""Jobs, seeds, planning, results and errors. No I/O."""

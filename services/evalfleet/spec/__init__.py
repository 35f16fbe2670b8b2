"""Jobs, options, seeds, plans, results and errors, as plain data. No I/O."""

"""A study: every agent under some paths, scored on the same seeds, compared and reported."""

"""The real scheduler and Redis, under hundreds of evaluators whose workers only sleep."""

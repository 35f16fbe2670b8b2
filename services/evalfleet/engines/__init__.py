"""Engines run batches of episodes. They know nothing of queues, processes or networks."""

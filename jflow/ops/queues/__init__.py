"""State that threads pass elements through: queues, staging areas, accumulators and readers."""

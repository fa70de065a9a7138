"""Running graphs: plans, the evaluator and its two tiers, state and sessions."""

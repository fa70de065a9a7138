"""Running a plan: its parts, the choice of tier for each, and the state that outlasts a run."""

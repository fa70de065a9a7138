"""Regular expressions: RE2 for one string, and an automaton that it teaches for a batch."""

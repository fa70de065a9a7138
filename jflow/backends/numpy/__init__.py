"""The NumPy backend. It supports every node without nested blocks: the runtime drives the rest."""

"""The eight-bit ops. Each tensor comes with the range of floats that its levels stand for."""

"""Every row of the sweep."""

import sweep_arrays
import sweep_maths
import sweep_networks
import sweep_sizes
import sweep_sparse

ROWS = sweep_maths.ROWS + sweep_arrays.ROWS + sweep_networks.ROWS + sweep_sizes.ROWS
ROWS += sweep_sparse.ROWS

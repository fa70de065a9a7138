"""Every row of the sweep."""

import sweep_arrays
import sweep_containers
import sweep_maths
import sweep_networks
import sweep_random
import sweep_sizes
import sweep_sparse
import sweep_updates
import sweep_variables

STATELESS = sweep_maths.ROWS + sweep_arrays.ROWS + sweep_networks.ROWS + sweep_sizes.ROWS
STATELESS += sweep_sparse.ROWS
STATEFUL = sweep_variables.ROWS + sweep_updates.ROWS + sweep_containers.ROWS + sweep_random.ROWS
ROWS = STATELESS + STATEFUL

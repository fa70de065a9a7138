"""SciPy 1.2."""

import numpy as np
import scipy.linalg
import scipy.sparse
from habit import show
from scipy import stats

show("mode", lambda: [stats.mode([1, 2, 2])[0][0], stats.mode([[1, 2], [1, 3]], axis=1).mode])
show("of text", lambda: stats.mode(["a", "b", "b"])[0][0])
show("itemfreq", lambda: stats.itemfreq([1, 3, 3]))
show("eigh", lambda: scipy.linalg.eigh(np.diag([1.0, 2, 3]), eigvals=(1, 2))[0])
show("solve", lambda: scipy.linalg.solve(np.eye(2) * 2, np.ones(2), sym_pos=True))
matrix = scipy.sparse.dok_matrix((2, 2))
show("dok", lambda: [matrix._update({(0, 1): 3}), matrix.toarray()])

"""scikit-learn 0.19."""

import numpy as np
from habit import show
from sklearn import cluster, cross_validation, metrics, model_selection, preprocessing
from sklearn.linear_model.logistic import LogisticRegression
from sklearn.metrics.ranking import roc_auc_score
from sklearn.neighbors.kde import KernelDensity
from sklearn.preprocessing.data import MinMaxScaler
from sklearn.utils import class_weight

x, y = np.array([[0.0, 1], [1, 1], [4, 3], [5, 3]]), np.array([0, 0, 1, 1])
show(
    "old paths",
    lambda: [roc_auc_score(y, y), MinMaxScaler().fit_transform(x)[1], KernelDensity().kernel],
)
show("by position", lambda: class_weight.compute_class_weight("balanced", [0, 1], [0, 0, 1]))
show(
    "labels",
    lambda: [metrics.confusion_matrix(y, y, [1]), preprocessing.label_binarize([1], [0, 1, 2])],
)
show("fbeta", lambda: [metrics.fbeta_score(y, y, 2), metrics.log_loss([0, 1], [1.0, 1], eps=0.01)])
show("a needless seed", lambda: list(model_selection.KFold(2, random_state=1).split(x)))
show("shuffled", lambda: list(model_selection.KFold(2, True, 1).split(x)))
show("stratified", lambda: list(model_selection.StratifiedKFold(2, random_state=1).split(x, y)))
show(
    "old folds",
    lambda: [
        list(cross_validation.KFold(5, n_folds=2)),
        list(cross_validation.StratifiedKFold(y, 2)),
    ],
)
show("KMeans", lambda: cluster.KMeans(2, n_jobs=1, precompute_distances=True).fit(x).inertia_)
show("tries", lambda: cluster.KMeans().n_init)
show(
    "logistic",
    lambda: LogisticRegression(multi_class="multinomial", solver="lbfgs").fit(x, y).predict(x),
)
show(
    "Imputer",
    lambda: preprocessing.Imputer("NaN", "median", axis=0).fit_transform([[1], [np.nan], [3]]),
)
show("by rows", lambda: preprocessing.Imputer(axis=1).fit_transform([[1, np.nan], [3, 5]]))
show(
    "matrices",
    lambda: [
        preprocessing.normalize(np.matrix(x))[0],
        preprocessing.StandardScaler().fit_transform(np.matrix(x))[0],
    ],
)
show("dense", lambda: preprocessing.OneHotEncoder(sparse=False).fit_transform([[0], [1]]))
show(
    "one against the rest",
    lambda: LogisticRegression(multi_class="ovr").fit(x, [0, 0, 1, 2]).predict(x[:2]),
)

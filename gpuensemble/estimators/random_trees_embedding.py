"""A table as the leaves that its rows reach in totally random trees."""

from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse
from sklearn.base import TransformerMixin
from sklearn.preprocessing import OneHotEncoder

from gpuensemble import _sklearn
from gpuensemble.backends.calls import on_one_gpu
from gpuensemble.core.arrays import to_device_of, to_host
from gpuensemble.data.dataset import Dataset, Labels
from gpuensemble.estimators._base import parameters
from gpuensemble.estimators.random_forest import BaseForest
from gpuensemble.training.sampling import member_seeds
from gpuensemble.training.scheduler.plans import Plan
from gpuensemble.training.training_set import TrainingSet

_FIXED = (
    *("criterion", "max_features", "ccp_alpha", "monotonic_cst"),
    *("bootstrap", "oob_score", "max_samples"),
)


class RandomTreesEmbedding(TransformerMixin, BaseForest):
    """Turns each row into a sparse vector that marks its leaf in each of many random trees.

    Rows that lie close together share many leaves. It needs no y.

    It can replace `sklearn.ensemble.RandomTreesEmbedding`.
    A GPU and the CPU give the same trees.

    Parameters
    ----------
    $parameters

    Attributes
    ----------
    $estimator_ $estimators_ $estimators_samples_ $one_hot_encoder_
    $feature_importances_ $feature_mean_depth_
    $n_outputs_ $n_features_in_ $feature_names_in_

    Examples
    --------
    >>> from gpuensemble import RandomTreesEmbedding
    >>> embedding = RandomTreesEmbedding(n_estimators=2, max_depth=1, random_state=0)
    >>> embedding.fit_transform([[0], [9]]).toarray().tolist()
    [[1.0, 0.0, 1.0, 0.0], [0.0, 1.0, 0.0, 1.0]]
    """

    criterion, max_features, ccp_alpha, monotonic_cst = "squared_error", 1, 0.0, None
    bootstrap, oob_score, max_samples = False, False, None
    _splitter = "random"
    _output_beyond_sums = "an embedding"
    _parameter_constraints: ClassVar = {
        name: rule for name, rule in parameters.FOREST_REGRESSOR.items() if name not in _FIXED
    } | {"sparse_output": ["boolean"]}

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        max_depth: int | None = 5,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        sparse_output: bool = True,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
        warm_start: bool = False,
        categorical_features: Any = None,
        device: str = "auto",
        max_bins: int = 255,
    ) -> None:
        self._store_parameters(locals())

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Grow the trees. If this fails or is interrupted, the estimator stays as it was.

        Parameters
        ----------
        $parameters

        Returns
        -------
        self : estimator
            The fitted estimator.

        Examples
        --------
        >>> from gpuensemble import RandomTreesEmbedding
        >>> len(RandomTreesEmbedding().fit([[0], [9]]))
        100
        """
        return super().fit(X, None, sample_weight)

    def _fit(self, given: Dataset) -> Plan[None]:
        """The trees fit noise, so that no node is pure."""
        source, seed = given.view.source, parameters.seed_of(self.random_state)
        noise = member_seeds(seed, 0, source.table.shape[0]) / 2**32
        return super()._fit(replace(given, labels=Labels(noise, source)))

    def _recoded(self, data: TrainingSet) -> TrainingSet:
        return data.with_shuffled_levels()

    def _leaves_of_trees(self) -> list[np.ndarray]:
        return [np.flatnonzero(tree.is_leaf) for tree in self._fitted_forest()]

    @property
    def one_hot_encoder_(self) -> OneHotEncoder:
        """What turns the result of `apply` into that of `transform`."""
        leaves = self._leaves_of_trees()
        encoder = OneHotEncoder(categories=leaves, sparse_output=self.sparse_output)
        return encoder.fit([[own[0] for own in leaves]])

    @on_one_gpu
    def transform(self, X: Any) -> Any:
        """A column for each leaf of each tree, which is 1 for the rows that end there.

        Parameters
        ----------
        $parameters

        Returns
        -------
        X_new : sparse matrix or array of shape (n_samples, n_leaves)
            A CSR matrix on the host. Without `sparse_output`, an array, on the GPU if X is.

        Examples
        --------
        >>> from gpuensemble import RandomTreesEmbedding
        >>> RandomTreesEmbedding().fit([[0], [9]]).transform([[3]]).nnz
        100
        """
        leaves, forest = self._leaves(X), self._model.forest
        columns = (forest.is_leaf.cumsum() - 1)[to_host(leaves) + forest.node_start[:-1]]
        parts = np.ones(columns.size), columns.ravel(), np.arange(len(columns) + 1) * len(forest)
        marks = sparse.csr_matrix(parts, (len(columns), len(forest.leaf_rows)))
        return marks if self.sparse_output else to_device_of(leaves, marks.toarray())

    def fit_transform(self, X: Any, y: Any = None, sample_weight: Any = None) -> Any:
        """`fit`, and then `transform` for the same rows.

        Parameters
        ----------
        $parameters

        Returns
        -------
        X_new : sparse matrix or array of shape (n_samples, n_leaves)
            As from `transform`.

        Examples
        --------
        >>> from gpuensemble import RandomTreesEmbedding
        >>> RandomTreesEmbedding().fit_transform([[0], [9]]).shape
        (2, 200)
        """
        return self.fit(X, y, sample_weight).transform(X)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """The names of the columns of `transform`.

        Parameters
        ----------
        $parameters

        Returns
        -------
        names : ndarray of str
            Each has a tree's number and the leaf's node.

        Examples
        --------
        >>> from gpuensemble import RandomTreesEmbedding
        >>> RandomTreesEmbedding(1).fit([[0], [9]]).get_feature_names_out().tolist()
        ['randomtreesembedding_0_1', 'randomtreesembedding_0_2']
        """
        listed = enumerate(self._leaves_of_trees())
        _sklearn.check_feature_names_in(self, input_features, generate_names=False)
        names = [f"randomtreesembedding_{tree}_{leaf}" for tree, own in listed for leaf in own]
        return np.array(names, object)

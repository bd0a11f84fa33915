"""What a boosted classifier predicts, for one output or for several labels."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np

from gpuensemble.backends.calls import predicting, stages_on_one_gpu
from gpuensemble.backends.protocol import Backend
from gpuensemble.core.model import Link
from gpuensemble.data.dataset import Dataset
from gpuensemble.data.targets import Targets
from gpuensemble.estimators._base.boosting.booster import Booster
from gpuensemble.estimators._base.scores import score_of
from gpuensemble.estimators._base.trees import TreeClassifier
from gpuensemble.training.losses import Custom, Loss, loss_named
from gpuensemble.training.prediction import class_scores
from gpuensemble_kernels.common.compile import Array


def _flattened(raw: Array) -> Array:
    return raw[:, 0] if raw.shape[1] == 1 else raw


class BoostedClassifier(Booster, TreeClassifier):
    """Two classes share one raw prediction, and so does each of several labels."""

    _flattens_stages: ClassVar[bool] = False  # scikit-learn's two boosters differ in this

    def _read_targets(self, backend: Backend, given: Dataset) -> Targets:
        """With several outputs each has two classes. A constant one takes those of the others."""
        targets = super()._read_targets(backend, given)
        if targets.n_outputs == 1 or set(targets.channels_per_output) == {2}:
            return targets
        all_classes, values = list(targets.classes or ()), targets.values.copy()
        shared = np.unique(np.concatenate(all_classes))
        for output, classes in enumerate(all_classes):
            if len(classes) == 1 and len(shared) == 2:
                values[output], all_classes[output] = int(classes[0] == shared[1]), shared
            elif len(classes) != 2:
                raise ValueError(
                    f"With several outputs, gradient boosting needs two classes in each, but "
                    f"column {output} of y has {len(classes)}. Fit a model for each column."
                )
        return replace(targets, values=values, classes=all_classes)

    def _weigh_classes(self, targets: Targets, weights: Array | None) -> Array | None:
        """Each of several labels weighs its own classes, in its lane."""
        return super()._weigh_classes(targets, weights) if targets.n_outputs == 1 else weights

    def _losses(self) -> list[Loss]:
        n_classes = self.n_classes_ if self.n_outputs_ == 1 else 2
        if self._loss_name == Custom.name:
            return [Custom(self.loss, n_classes)] * self.n_outputs_
        loss: Any = loss_named(self._loss_name, 0.0, n_classes)
        if self.n_outputs_ > 1:
            loss.least_classes = 1
        return [loss] * self.n_outputs_

    def _link(self) -> Link:
        return self._losses()[0].link

    def _n_channels(self) -> int:
        return len(self._model.baseline) * (2 if self._model.link.inverse == "sigmoid" else 1)

    def _class_scores(self, backend: Backend, raw: Array) -> Array:
        return class_scores(self._model.link, backend, raw)

    @predicting
    def decision_function(self, X: Any, *, offset: Any = None) -> Any:
        """The raw predictions: one for two classes, and else one for each class or label.

        Parameters
        ----------
        $parameters

        Returns
        -------
        scores : array of shape (n_samples,) or (n_samples, n_trees_per_iteration_)
            For two classes or a label, a score is positive for the second class.

        Examples
        --------
        >>> from gpuensemble import GradientBoostingClassifier
        >>> X, y = [[0], [1], [8], [9]] * 5, [0, 0, 1, 1] * 5
        >>> model = GradientBoostingClassifier(random_state=0).fit(X, y)
        >>> (model.decision_function([[0], [9]]) > 0).tolist()
        [False, True]
        """
        return _flattened(self._with_offset(offset)._from_raw(X, lambda backend, raw: raw))

    @predicting
    def predict(self, X: Any, *, offset: Any = None) -> Any:
        """The class with the highest raw prediction; a tie goes to the first in `classes_`.

        Parameters
        ----------
        $parameters

        Returns
        -------
        y : array of shape (n_samples,) or (n_samples, n_outputs)
            The predictions. Numbers are on the GPU if X is.

        Examples
        --------
        >>> from gpuensemble import GradientBoostingClassifier
        >>> X, y = [[0], [1], [8], [9]] * 5, [0, 0, 1, 1] * 5
        >>> model = GradientBoostingClassifier(random_state=0).fit(X, y)
        >>> model.predict([[0], [9]]).tolist()
        [0, 1]
        """
        return self._winners(self._with_offset(offset)._from_raw(X, self._class_scores))

    @predicting
    def predict_proba(self, X: Any, *, offset: Any = None) -> Any:
        """Class probabilities; with several labels, a list with those of each.

        Parameters
        ----------
        $parameters

        Returns
        -------
        probabilities : array of shape (n_samples, n_classes)
            In the order of `classes_`.

        Examples
        --------
        >>> from gpuensemble import GradientBoostingClassifier
        >>> X, y = [[0], [1], [8], [9]] * 5, [0, 0, 1, 1] * 5
        >>> model = GradientBoostingClassifier(random_state=0).fit(X, y)
        >>> model.predict_proba([[0], [9]]).round().tolist()
        [[1.0, 0.0], [0.0, 1.0]]
        """
        return TreeClassifier.predict_proba(self._with_offset(offset), X)

    @predicting
    def predict_log_proba(self, X: Any, *, offset: Any = None) -> Any:
        """The logarithm of `predict_proba`.

        Parameters
        ----------
        $parameters

        Returns
        -------
        log_probabilities : array of shape (n_samples, n_classes)
            In the order of `classes_`.

        Examples
        --------
        >>> from gpuensemble import GradientBoostingClassifier
        >>> X, y = [[0], [1], [8], [9]] * 5, [0, 0, 1, 1] * 5
        >>> model = GradientBoostingClassifier(random_state=0).fit(X, y)
        >>> model.predict_log_proba([[0], [9]]).argmax(axis=1).tolist()
        [0, 1]
        """
        return TreeClassifier.predict_log_proba(self._with_offset(offset), X)

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None) -> float:
        """The share of rows with every output right.

        Parameters
        ----------
        $parameters

        Returns
        -------
        score : float
            1 is the best.

        Examples
        --------
        >>> from gpuensemble import GradientBoostingClassifier
        >>> X, y = [[0], [1], [8], [9]] * 5, [0, 0, 1, 1] * 5
        >>> model = GradientBoostingClassifier(random_state=0).fit(X, y)
        >>> model.score(X, y)
        1.0
        """
        return score_of(self, self._with_offset(offset).predict(X), y, sample_weight)

    @stages_on_one_gpu
    def staged_decision_function(self, X: Any, *, offset: Any = None) -> Iterator[Any]:
        """The raw predictions after each round.

        Parameters
        ----------
        $parameters

        Yields
        ------
        scores : array of shape (n_samples, n_trees_per_iteration_)
            The scores of the rounds so far. In the `Hist` class, one column is a vector.

        Examples
        --------
        >>> from gpuensemble import GradientBoostingClassifier
        >>> X, y = [[0], [1], [8], [9]] * 5, [0, 0, 1, 1] * 5
        >>> model = GradientBoostingClassifier(random_state=0).fit(X, y)
        >>> next(model.staged_decision_function([[0], [9]])).shape
        (2, 1)
        """
        stages = self._with_offset(offset)._from_each_stage(X, lambda backend, raw: raw)
        return map(_flattened, stages) if self._flattens_stages else stages

    @stages_on_one_gpu
    def staged_predict_proba(self, X: Any, *, offset: Any = None) -> Iterator[Any]:
        """`predict_proba` after each round.

        Parameters
        ----------
        $parameters

        Yields
        ------
        probabilities : array of shape (n_samples, n_classes)
            The probabilities of the rounds so far.

        Examples
        --------
        >>> from gpuensemble import GradientBoostingClassifier
        >>> X, y = [[0], [1], [8], [9]] * 5, [0, 0, 1, 1] * 5
        >>> model = GradientBoostingClassifier(random_state=0).fit(X, y)
        >>> next(model.staged_predict_proba([[0], [9]])).shape
        (2, 2)
        """
        stages = self._with_offset(offset)._from_each_stage(X, self._linked)
        return (each if self.n_outputs_ == 1 else self._by_output(each) for each in stages)

    @stages_on_one_gpu
    def staged_predict(self, X: Any, *, offset: Any = None) -> Iterator[Any]:
        """`predict` after each round.

        Parameters
        ----------
        $parameters

        Yields
        ------
        y : array of shape (n_samples,) or (n_samples, n_outputs)
            The predictions of the rounds so far.

        Examples
        --------
        >>> from gpuensemble import GradientBoostingClassifier
        >>> X, y = [[0], [1], [8], [9]] * 5, [0, 0, 1, 1] * 5
        >>> model = GradientBoostingClassifier(random_state=0).fit(X, y)
        >>> next(model.staged_predict([[0], [9]])).shape
        (2,)
        """
        return map(self._winners, self._with_offset(offset)._from_each_stage(X, self._class_scores))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

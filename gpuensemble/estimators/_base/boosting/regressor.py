"""What a boosted regressor predicts: one value, several outputs, or several quantiles."""

from collections.abc import Iterator
from numbers import Real
from typing import Any

import numpy as np
from sklearn.metrics import d2_pinball_score

from gpuensemble.backends.calls import predicting, stages_on_one_gpu
from gpuensemble.core.arrays import to_host
from gpuensemble.core.model import Link
from gpuensemble.data.targets import refuse_missing
from gpuensemble.estimators._base.boosting.booster import Booster
from gpuensemble.estimators._base.scores import score_of
from gpuensemble.estimators._base.trees import TreeRegressor
from gpuensemble.training.losses import REGRESSION_LOSSES, Custom, Loss
from gpuensemble_kernels.common.compile import Array


class BoostedRegressor(Booster, TreeRegressor):
    """Each output, or each of a list of quantiles, has one raw prediction."""

    def _listed_quantiles(self) -> list[float] | None:
        name = self._quantile_parameter
        given, is_used = getattr(self, name), isinstance(self.loss, str) and self.loss == "quantile"
        if given is None and is_used:
            raise ValueError(f"loss='quantile' needs {name}, between 0 and 1.")
        if given is None or isinstance(given, Real):
            return None
        if not is_used:
            raise ValueError(f"A list as {name} needs loss='quantile'.")
        listed = np.asarray(given, object).tolist() if np.ndim(given) == 1 else []
        are_valid = listed and all(isinstance(q, Real) and 0 < float(q) < 1 for q in listed)
        if not are_valid or len(set(listed)) < len(listed):
            raise ValueError(f"{name} must list different numbers between 0 and 1; got {given!r}.")
        return list(map(float, listed))

    def _losses(self) -> list[Loss]:
        if self._loss_name == Custom.name:
            return [Custom(self.loss, None)] * self.n_outputs_
        kind = REGRESSION_LOSSES[self._loss_name]
        if self._quantiles is None:
            parameter = self.power if kind.takes_power else getattr(self, self._quantile_parameter)
            return [kind(parameter or 0.5)] * self.n_outputs_
        if self.n_outputs_ > 1:
            raise ValueError("A list of quantiles needs a y of one column. Fit a model for each.")
        return list(map(kind, self._quantiles))

    def _link(self) -> Link:
        link = (REGRESSION_LOSSES | {Custom.name: Custom})[self._loss_name].link
        ranks = np.argsort(np.argsort(self._quantiles or []))
        return link._replace(ranks=tuple(ranks.tolist()))

    def _n_channels(self) -> int:
        return 1 if self._quantiles else len(self._model.baseline)

    def _predicts_a_vector(self) -> bool:
        return self.n_outputs_ == 1 and not self._quantiles

    def _shaped(self, columns: Array) -> Array:
        return columns[:, 0] if self._predicts_a_vector() else columns

    @predicting
    def predict(self, X: Any, *, offset: Any = None) -> Any:
        """The predicted target, or each of several outputs or quantiles.

        Parameters
        ----------
        $parameters

        Returns
        -------
        y : array of shape (n_samples,), (n_samples, n_outputs) or (n_samples, n_quantiles)
            The predictions, which are on the GPU if X is. Quantiles never cross.

        Examples
        --------
        >>> from gpuensemble import GradientBoostingRegressor
        >>> X, y = [[0], [1], [8], [9]] * 5, [1.0, 1.0, 5.0, 5.0] * 5
        >>> model = GradientBoostingRegressor(random_state=0).fit(X, y)
        >>> model.predict([[0], [9]]).round().tolist()
        [1.0, 5.0]
        """
        return self._shaped(self._with_offset(offset)._predict_channels(X))

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None) -> float:
        """R²; for a list of quantiles, the mean of their `d2_pinball_score`.

        Parameters
        ----------
        $parameters

        Returns
        -------
        score : float
            1 is the best.

        Examples
        --------
        >>> from gpuensemble import GradientBoostingRegressor
        >>> X, y = [[0], [1], [8], [9]] * 5, [1.0, 1.0, 5.0, 5.0] * 5
        >>> model = GradientBoostingRegressor(random_state=0).fit(X, y)
        >>> round(model.score(X, y), 3)
        1.0
        """
        predicted = to_host(self._with_offset(offset).predict(X))
        if not self._quantiles:
            return score_of(self, predicted, y, sample_weight)
        refuse_missing(y := to_host(y))
        scores = [
            d2_pinball_score(y, column, sample_weight=to_host(sample_weight), alpha=quantile)
            for column, quantile in zip(predicted.T, self._quantiles, strict=True)
        ]
        return float(np.mean(scores))

    @stages_on_one_gpu
    def staged_predict(self, X: Any, *, offset: Any = None) -> Iterator[Any]:
        """`predict` after each round.

        Parameters
        ----------
        $parameters

        Yields
        ------
        y : array with a row for each row of X
            The predictions of the rounds so far.

        Examples
        --------
        >>> from gpuensemble import GradientBoostingRegressor
        >>> X, y = [[0], [1], [8], [9]] * 5, [1.0, 1.0, 5.0, 5.0] * 5
        >>> model = GradientBoostingRegressor(random_state=0).fit(X, y)
        >>> next(model.staged_predict([[0], [9]])).shape
        (2,)
        """
        return map(self._shaped, self._with_offset(offset)._from_each_stage(X, self._linked))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

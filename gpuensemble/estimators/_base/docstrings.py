"""The text of the estimators' parameters and attributes, written once and filled in at import.

In a docstring, the line `$parameters` becomes an entry for each parameter of the signature, with
its default, and a line such as `$classes_ $n_classes_` becomes those entries. An entry called
`Scope.name` applies where the class's or method's qualified name contains Scope. The last entry
that applies is taken.

X : array, sparse matrix or data frame of shape (n_samples, n_features)
    The features, from NumPy, CuPy, SciPy, pandas or Polars. For trees, missing values, dates and
    text need no encoding. After a fit, the columns must be those of that fit.
y : array-like of shape (n_samples,) or (n_samples, n_outputs)
    The labels or target values. Trees, forests, bagging and gradient boosting take several outputs.
sample_weight : array-like of shape (n_samples,)
    Each row's weight, which may not be negative. A row of weight zero has no influence.
check_input : bool
    Ignored, since input is always checked. scikit-learn's ensembles pass it.
monitor : callable
    Called after each round with its number, a copy of the model so far and an empty dict. If it
    returns True, training stops. Each of several outputs or quantiles calls it for itself.
offset : array-like of shape (n_samples,) or (n_samples, n_trees_per_iteration_)
    Added to each row's raw prediction, before the link: the logarithm of an exposure, or an earlier
    model's output. A model that was fitted with one needs one to predict.
offset_val : array-like of shape (n_val_samples,) or (n_val_samples, n_trees_per_iteration_)
    The offsets of the rows of `X_val`.
X_val : array, sparse matrix or data frame of shape (n_val_samples, n_features)
    Rows for `validation_score_` and early stopping, in place of a part of X.
y_val : array-like of shape (n_val_samples,) or (n_val_samples, n_outputs)
    The labels or target values of `X_val`.
sample_weight_val : array-like of shape (n_val_samples,)
    The weights of the rows of `X_val`.
groups : array-like of shape (n_samples,)
    Each row's group, for a `cv` that splits by group. A stack's `holdout` and AutoEnsemble's own
    folds divide no group.
input_features : array-like of str
    Names for the columns of X. They must equal `feature_names_in_`, if the model has that.
deep : bool
    Whether to add each member by its name, and its parameters as `name__parameter`.
params : dict
    The new values. A member's name replaces that member, or with "drop" leaves it out.
predict_params : dict
    Passed to the final estimator's `predict`, such as `return_std`.
device : {"auto", "cpu", "cuda", "cuda:N", "gpu"}
    Where to train and predict. "auto" takes a usable GPU, else the CPU; "cuda" raises rather than
    train elsewhere. "cuda:N" names the GPU, and "gpu" is another name for "cuda".
max_bins : int
    The most bins, from 2 to 255, for a numeric feature. Missing values have one more.
n_jobs : int or None
    The number of CPU threads, where None is all that the process may use. For members from other
    libraries in bagging, voting and stacking, the number of joblib's workers.
categorical_features : array-like of int, str or bool, "from_dtype" or None
    Numeric columns to treat as categories. Text and category columns always are.
random_state : int, RandomState or None
    The seed of every random draw. An int gives the same model on every device.
verbose : int
    1 or more shows a progress bar.
warm_start : bool
    Whether `fit` keeps the fitted members, and adds to them until there are `n_estimators`.
Classifier.criterion : {"gini", "entropy", "log_loss"}
    The impurity that splits reduce. "log_loss" is another name for "entropy".
Regressor.criterion : {"squared_error", "poisson"}
    The impurity that splits reduce. scikit-learn's "absolute_error" is not supported.
splitter : {"best", "random"}
    Whether a node tries every threshold of a feature, or one that is drawn at random.
max_depth : int or None
    The most splits on a path from the root to a leaf. None sets no limit.
min_samples_split : int or float
    The fewest rows that a node needs to be split. A float is a share of all rows.
min_samples_leaf : int or float
    The fewest rows in a leaf. A float is a share of all rows.
min_weight_fraction_leaf : float
    The least share of the total weight in a leaf, from 0 to 0.5.
max_features : int, float, {"sqrt", "log2"} or None
    How many features a node draws to choose its split from: a number, a share, or that function
    of the number of features. None takes all.
max_leaf_nodes : int or None
    The most leaves in a tree, which then makes its best splits first. None sets no limit.
min_impurity_decrease : float
    The least decrease in impurity, weighted by the node's share of the weight, for a split.
ccp_alpha : float
    The cost of a leaf in cost-complexity pruning. Larger values give smaller trees.
monotonic_cst : array-like of -1, 0 and 1, or None
    For each feature, whether predictions must fall with it, are free, or must rise with it. Not
    for more than two classes, or several outputs.
class_weight : dict, list of dicts, "balanced" or None
    A weight for each label, which multiplies `sample_weight`; a list has a dict for each output.
    "balanced" weighs each class by the inverse of its frequency.
RandomForest.class_weight : dict, list of dicts, {"balanced", "balanced_subsample"} or None
    A weight for each label; a list has a dict for each output. "balanced" weighs each class by
    the inverse of its frequency, and "balanced_subsample" does so within each tree's bootstrap.
ExtraTrees.class_weight : dict, list of dicts, {"balanced", "balanced_subsample"} or None
    A weight for each label, as in `RandomForestClassifier`.
n_estimators : int
    The number of trees, or of other members.
bootstrap : bool
    Whether each member draws its rows with replacement.
max_samples : int, float or None
    How many rows each member draws: a number or a share. None is as many as there are. A forest
    takes it only with `bootstrap`.
oob_score : bool or callable
    Whether to score each row with the members that did not draw it, by accuracy or R², or by a
    function `metric(y_true, y_pred)`. It needs members that leave rows out.
voting : {"soft", "hard"}
    "soft" averages the members' probabilities. "hard" gives each member one vote, as do members
    without probabilities; `predict_proba` and the out-of-bag attributes are then shares of votes.
Bagging.estimator : estimator or None
    What each member is a copy of. None is a decision tree of unlimited depth. A decision tree, ours
    or scikit-learn's, is grown on binned features. Our other estimators share the binned table,
    and any other is fitted through joblib.
Bagging.max_features : int or float
    How many features each member draws: a number or a share.
bootstrap_features : bool
    Whether each member draws its features with replacement.
AdaBoost.estimator : estimator or None
    The weak learner. None is a decision tree of depth 1, or for regression 3. A decision tree, ours
    or scikit-learn's, is grown on binned features; any other estimator is fitted as it is.
Boost.n_estimators : int
    The most rounds of boosting.
learning_rate : float
    The factor on each round's contribution. A smaller one needs more rounds.
AdaBoost.loss : {"linear", "square", "exponential"}
    How a row's error, relative to the learner's largest, raises the row's weight.
sampling : {"reweight", "resample"}
    "reweight" passes the rows' weights to the learner. "resample" draws its rows by weight, which
    also serves learners that take no weights.
GradientBoostingClassifier.loss : {"log_loss", "exponential"} or callable
    The loss to minimise. "exponential" is AdaBoost's, and needs two classes. A function
    `loss(y, raw)` returns the gradients and Hessians of your own.
GradientBoostingRegressor.loss : str or callable
    "squared_error", "absolute_error", "huber", "quantile", "poisson", "gamma" or "tweedie"; or a
    function `loss(y, raw)` that returns gradients and Hessians.
alpha : float or list of floats
    The quantile to predict, or for "huber" the quantile of errors beyond which the loss is linear.
    A list of quantiles gives a column for each, and they never cross.
subsample : float
    The share of the rows that each round draws, without replacement.
GradientBoosting.criterion : str
    Deprecated, and without effect.
GradientBoosting.ccp_alpha : float
    Must be 0, since boosted trees are not pruned.
init : "zero" or None
    What the first round starts from: None is the best constant. An estimator is not supported.
validation_fraction : float
    The share of the rows that early stopping holds out, unless `fit` is given `X_val`.
n_iter_no_change : int or None
    Stop after this many rounds with no gain on held-out rows, and keep the rounds up to the best.
    None trains all rounds.
tol : float
    The least gain that early stopping counts, as a share of the held-out loss of the best constant
    prediction. For a `scoring` with no unit, such as R² or accuracy, it is the gain itself, and
    for a callable it is a share of the score.
scoring : str, callable or None
    What early stopping watches: "loss", a scikit-learn scorer, or with None, `score`.
l1_regularization : float
    Taken off the size of a leaf's sum of gradients, in the gain, and in its value unless that is a
    quantile.
interaction_cst : {"pairwise", "no_interactions"}, list of groups of features, or None
    Which features one path of a tree may test together: any two, one alone, or those of one group.
    A group lists positions or names. The features that no group lists make one more.
max_features_per_tree : int, float, {"sqrt", "log2"} or None
    How many features each tree draws, from which `max_features` then draws. None takes all.
power : float
    For "tweedie", the power of the mean to which the variance is proportional, from 1 to 2.
l2_regularization : float
    Added to a leaf's sum of Hessians, in the gain, and in its value unless that is a quantile.
min_child_weight : float
    The least sum of Hessians in a leaf.
max_delta_step : float or None
    For classifiers and losses with a log link, the largest value of a leaf before the learning
    rate. None or 0 sets no bound.
GradientBoosting.monotonic_cst : array-like or dict of -1, 0 and 1, or None
    For each feature, or by column name: whether predictions must fall with it, are free, or must
    rise with it. Not for more than two classes.
max_iter : int
    The most rounds of boosting.
early_stopping : "auto" or bool
    Whether to stop when the score no longer improves. "auto" does so with over 10,000 rows or with
    `X_val`, unless `loss` is a function and `scoring` is "loss".
Hist.loss : "log_loss" or callable
    The loss to minimise, or a function `loss(y, raw)` that returns its gradients and Hessians.
HistGradientBoostingRegressor.loss : str or callable
    "squared_error", "absolute_error", "quantile", "poisson", "gamma" or "tweedie"; or a function
    `loss(y, raw)` that returns gradients and Hessians.
quantile : float, list of floats or None
    For "quantile", the quantile to predict. A list gives a column for each, and they never cross.
Hist.min_samples_leaf : int
    The fewest rows in a leaf.
Hist.max_features : float
    The share of the features that a node draws to choose its split from.
Hist.warm_start : bool
    Whether `fit` keeps the fitted rounds, and adds to them until there are `max_iter`.
Hist.validation_fraction : float, int or None
    The share or the number of rows that early stopping holds out, unless `fit` is given `X_val`.
    None watches the training rows.
Hist.n_iter_no_change : int
    Early stopping ends a fit after this many rounds with no gain, and keeps those up to the best.
estimators : list of (str, estimator)
    The members, from any library, and their names. "drop" leaves one out. Ours take `device`,
    `max_bins` and `n_jobs` from the ensemble where they leave theirs at the default.
Voting.voting : {"hard", "soft", "majority"}
    "hard" takes the class with the most weight of votes, and "soft" the one with the highest mean
    probability. "majority" gives `reject_label` unless a class has over half the weight.
weights : array-like of shape (n_members,) or None
    The weight of each member. None weighs them equally.
flatten_transform : bool
    With voting="soft", whether `transform` puts the members' probabilities side by side, rather
    than in an array of shape (n_members, n_samples, n_classes).
reject_label : str, number, bool or None
    What voting="majority" predicts for a row with no majority. It must not be a class. Unless it
    is of their kind, predictions have the dtype object.
prefit : bool
    Whether to use the members as they are, already fitted. They may know different classes.
Stacking.estimators : list of (str, estimator), or a list of such lists
    The members, from any library, and their names. Several lists are layers, each trained on the
    outputs of the one before. "drop" leaves a member out. Ours take `device`, `max_bins` and
    `n_jobs` from the stack where they leave theirs at the default.
final_estimator : estimator or None
    What learns from the members' outputs. None is `LogisticRegression`, or for regression
    `RidgeCV`.
cv : int, splitter, iterable, {"prefit", "oob"} or None
    The folds whose held-out predictions train the next layer; None is 5. A row that is never held
    out is left out, and one that is held out several times gets the mean. "prefit" uses members
    that are fitted already. "oob" takes the out-of-bag predictions of forests and bagging, and
    fits each only once.
stack_method : {"auto", "predict_proba", "decision_function", "predict"}
    The members' method whose output is stacked. "auto" takes the first of these that each has.
passthrough : bool
    Whether each later layer, and the final estimator, also gets the columns of X.
holdout : float or None
    Blend, in place of `cv`: this share of the rows is kept from the members, to train what follows
    them. Members are not fitted again on all rows.
Stacking.random_state : int, RandomState or None
    Chooses the rows for `holdout`.
effort : {"fast", "balanced", "best"}
    How many members to train, and how slowly they learn. Each step takes about four times as long.
time_limit : float or None
    Seconds after which members that have not finished are left out. The first always finishes, and
    selection and any refit follow. With a limit, the model depends on the speed of the machine.
AutoEnsemble.scoring : str, callable or None
    What the members' weights are chosen by: a scikit-learn scorer's name, or a function
    `scorer(estimator, X, y)`. None is log loss, or for regression RMSE.
AutoEnsemble.cv : int, splitter, iterable or None
    The folds on which each member is trained and judged. A number gives shuffled folds, which are
    stratified, or with `groups` keep those whole. None leaves the number to `effort`.
AutoEnsemble.class_weight : dict, "balanced" or None
    A weight for each label, which multiplies `sample_weight`. "balanced" weighs each class by the
    inverse of its frequency.
AutoEnsemble.y : array-like of shape (n_samples,)
    The labels or target values.
AutoEnsemble.groups : array-like of shape (n_samples,)
    Each row's group. No fold divides one, unless `cv` is a splitter that does.
quantiles : float, list of floats or None
    The quantiles to predict, from 0 to 1. None is the median.
coverage : float
    The share of new rows whose target should lie in their interval. n training rows support up
    to n / (n + 1).
Quantile.warm_start : bool
    Whether `fit` keeps the trees, and adds to them until there are `n_estimators`. It needs the
    same rows.
Isolation.y : None
    Ignored.
Embedding.y : None
    Ignored.
Isolation.sample_weight : array-like of shape (n_samples,)
    Each row's weight, which may not be negative. If they differ, trees draw rows in proportion to
    them, with replacement.
Isolation.max_samples : "auto", int or float
    How many rows each tree draws: a number or a share. "auto" is 256, or all if there are fewer.
Isolation.max_features : int or float
    How many columns each tree draws: a number or a share.
contamination : "auto" or float
    The share of the training rows to call outliers, up to 0.5. "auto" calls a row one if its path
    is shorter than is usual in a random tree.
sparse_output : bool
    Whether `transform` gives a sparse matrix.
max_samples_ : int
    How many rows each tree drew.
offset_ : float
    The `score_samples` below which a row is an outlier.
one_hot_encoder_ : OneHotEncoder
    Turns the result of `apply` into that of `transform`.
leaderboard_ : dict of arrays
    Each trained "member" by name, best first, with its "oof_score", its "weight" in the model and
    its "fit_time" in seconds, summed over the folds. `pandas.DataFrame` makes a table of it.
members_ : ndarray of shape (n_members,)
    The names of the members that the model keeps.
weights_ : ndarray of shape (n_members,)
    Their weights, which are above zero and add up to 1.
oof_prediction_ : ndarray of shape (n_samples,) or (n_samples, n_classes)
    Each training row's value or probabilities, from the folds that held it out; NaN if none did.
oof_score_ : float
    The `scoring` of those predictions. Higher is better, so a loss is negative.
classes_ : ndarray of shape (n_classes,)
    The labels, sorted. With several outputs, a list of such arrays.
n_classes_ : int
    The number of classes. With several outputs, a list of them.
n_outputs_ : int
    The number of columns of y.
n_features_in_ : int
    The number of columns of X.
feature_names_in_ : ndarray of shape (n_features_in_,)
    The names of those columns. Only if they were all text.
feature_importances_ : ndarray of shape (n_features_in_,)
    Each feature's share of the decrease in impurity, or in gradient boosting of the gain.
feature_mean_depth_ : ndarray of shape (n_features_in_,)
    The depth of each feature's shallowest split, averaged over trees. Smaller matters more.
max_features_ : int
    How many features a node draws.
tree_ : TreeView
    The nodes, as read-only arrays with scikit-learn's names.
estimator_ : estimator
    The unfitted estimator of which the members are copies.
estimators_ : sequence of estimators
    The fitted members.
GradientBoosting.estimators_ : ndarray of shape (n_estimators_, n_trees_per_iteration_)
    The regression trees, whose values do not include the learning rate.
estimators_samples_ : list of ndarray
    The rows that each member drew, in ascending order and with repeats.
estimators_features_ : list of ndarray
    The columns that each member reads.
oob_score_ : float
    The score of the out-of-bag predictions. Only with `oob_score`.
oob_decision_function_ : ndarray of shape (n_samples, n_classes)
    Each training row's out-of-bag probabilities, or NaN. Only with `oob_score`.
oob_prediction_ : ndarray of shape (n_samples,) or (n_samples, n_outputs)
    Each training row's out-of-bag prediction, or NaN. Only with `oob_score`.
estimator_weights_ : ndarray of shape (n_estimators,)
    Each learner's vote; 0 for rounds that were not needed.
estimator_errors_ : ndarray of shape (n_estimators,)
    Each learner's weighted error; 1 for rounds that were not needed.
n_estimators_ : int
    The number of rounds in the model.
best_iteration_ : int
    The number of rounds in the model. After early stopping, the last of them scored best.
n_trees_per_iteration_ : int
    The trees in a round: one for each output or quantile, or for each of over two classes.
init_ : estimator or "zero"
    A dummy estimator of the constant that the first round starts from.
train_score_ : ndarray of shape (n_rounds_trained,)
    The loss on the round's training rows after each round, also those after the best one.
validation_score_ : ndarray of shape (n_rounds_trained,)
    The score on held-out rows after each round, if there were any. For a loss, the negative of its
    metric in `sklearn.metrics`.
oob_scores_ : ndarray of shape (n_rounds_trained,)
    The loss on the rows that each round did not draw. Only with `subsample` below 1.
oob_improvement_ : ndarray of shape (n_rounds_trained,)
    The fall in `oob_scores_` in each round. Only with `subsample` below 1.
GradientBoosting.oob_score_ : float
    The entry of `oob_scores_` for the model's last round. Only with `subsample` below 1.
n_iter_ : int
    The number of rounds that were trained, also those after the best one.
do_early_stopping_ : bool
    Whether the fit used early stopping.
is_categorical_ : ndarray of shape (n_features_in_,) or None
    Which columns are categories. None if none is.
Hist.train_score_ : ndarray of shape (n_iter_ + 1,)
    The negative loss, or the `scoring` of up to 10,000 training rows, before the first round and
    after each. Empty without early stopping or `X_val`.
Hist.validation_score_ : ndarray of shape (n_iter_ + 1,)
    The same for the held-out rows. Empty if there were none.
named_estimators_ : Bunch
    The fitted members by name, and "drop" for those that were left out.
le_ : LabelEncoder
    Turns labels into the indices that the members predict.
final_estimator_ : estimator
    The fitted final estimator.
stack_method_ : list of str
    For each member, the method whose output is stacked.
"""

import inspect
import re
import textwrap
from typing import Any

_ENTRIES = re.findall(r"^(?:(\w+)\.)?(\w+) : (.*)\n((?: .*\n)+)", __doc__ or "", re.M)


def _entries(owner: Any, line: str) -> str:
    """The text for a line of `$names` in the docstring of a class or function."""
    shared = {name: entry for scope, name, *entry in _ENTRIES if scope in owner.__qualname__}
    parameters, text = inspect.signature(owner).parameters, ""
    for name in parameters if line == "$parameters" else line.replace("$", "").split():
        if name != "self":
            kind, description = shared[name]
            if name in parameters and parameters[name].default is not inspect.Parameter.empty:
                kind += f", default={parameters[name].default!r}".replace("'", '"')
            text += f"{name} : {kind}\n{description}"
    return text


def fill_in(documented: Any) -> None:
    """Expand the `$` lines in the docstring of a class, or of a method and all its wrappers."""
    while hasattr(documented, "__doc__") and " $" in (documented.__doc__ or ""):
        for indent, line in re.findall(r"^( +)(\$.*)$", documented.__doc__, re.M):
            text = textwrap.indent(_entries(inspect.unwrap(documented), line), indent)
            documented.__doc__ = documented.__doc__.replace(f"{indent}{line}\n", text)
        documented = getattr(documented, "__wrapped__", None)

"""Voters that are each barely better than chance make a strong vote, if they err independently."""

import matplotlib.pyplot as plt
import numpy as np

from gpuensemble import DecisionTreeClassifier, VotingClassifier

rng = np.random.default_rng(0)
n_voters, sizes = 101, range(1, 102, 10)
y = rng.integers(0, 2, 6000)
voter_noise, shared_noise = rng.normal(size=(6000, n_voters)), rng.normal(size=(6000, 1))

_, ax = plt.subplots(layout="constrained")
for shared in (0, 0.05, 0.3):
    X = 0.4 * y[:, None] + np.sqrt(1 - shared) * voter_noise + np.sqrt(shared) * shared_noise
    # Each stump draws one feature.
    stumps = [
        (f"voter{n}", DecisionTreeClassifier(max_depth=1, max_features=1, random_state=n))
        for n in range(n_voters)
    ]
    votes = (VotingClassifier(stumps[:size]).fit(X[:3000], y[:3000]) for size in sizes)
    scores = [vote.score(X[3000:], y[3000:]) for vote in votes]
    ax.plot(sizes, scores, "o-", label=f"{shared:.0%} of the noise is shared")
ax.set(xlabel="voters", ylabel="accuracy of the vote", title="A vote of weak voters")
ax.legend()
plt.savefig("weak_voters.png")

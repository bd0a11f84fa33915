"""The compiled kernels of gpuensemble.

`common/` is compiled for both targets, and `cpu/` and `cuda/` for one each. In all three, `forest/`
grows independent trees and `boosting/` grows the trees of boosting rounds. A tree grows in three
stages, which have the same file names on both targets: `histogram`, `split` and `partition`.

Words used throughout:

- code: a value's bin number, in one byte; 255 means missing.
- test: a split's feature, threshold bin and direction for missing values, packed in 32 bits.
- channel: one sum of a histogram's bin, for a class or for a regression output.
- key: a 64-bit random state, from which draws are derived.
- lane: one model in a batch of models that train together.
- copies: a whole-number sample weight, treated as that many repeated rows.
- rank: a category level's place in one tree's order of levels.
- unit: the real number that 1 stands for in a fixed-point sum.
"""

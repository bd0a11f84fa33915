"""The interface between algorithms and devices, and its two implementations.

`protocol` has the interface. `cpu/` and `cuda/` allocate memory and launch kernels; in each,
`forest` grows independent trees and `boosting` the trees of a round.
"""

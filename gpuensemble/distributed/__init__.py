"""Training and prediction on a Dask cluster. The model is the same on any number of workers."""

from gpuensemble.distributed.fitting import fit
from gpuensemble.distributed.prediction import predict

__all__ = ["fit", "predict"]

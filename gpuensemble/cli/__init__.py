"""The `gpuensemble` command."""

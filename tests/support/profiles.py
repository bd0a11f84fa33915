"""Profiling one call."""

import gpuensemble


def profiled(function, *arguments):
    with gpuensemble.profile() as report:
        function(*arguments)
    return report


def kernels_of(function, *arguments):
    return {own["name"]: own for own in profiled(function, *arguments).to_dict()["kernels"]}

"""`python -m gpuensemble` is the `gpuensemble` command."""

from gpuensemble.cli.main import main

if __name__ == "__main__":
    main()

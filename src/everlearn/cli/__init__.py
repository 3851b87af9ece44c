"""The command line, a thin layer over the library. Commands import torch only when run."""

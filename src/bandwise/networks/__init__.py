"""Plain PyTorch modules, one file per paper."""

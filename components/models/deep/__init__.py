"""The PyTorch models. Nothing here is imported unless one of them is named."""

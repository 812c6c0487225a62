"""Drop-ins with the signatures of other libraries: `torchvision` and `opencv`."""

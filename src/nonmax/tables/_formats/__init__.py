"""The file formats: each is a subclass of `source.Source`."""

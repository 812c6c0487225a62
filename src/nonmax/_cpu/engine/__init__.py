"""Hard NMS, and the tree that every method asks for neighbours."""

"""The methods other than hard NMS. Each works on any kind of shape that it makes sense for."""

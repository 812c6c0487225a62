"""From raw tensors to candidates: prefilter the anchors, score the few that remain, decode their boxes."""

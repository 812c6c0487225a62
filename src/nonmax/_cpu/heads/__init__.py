"""From raw tensors to candidates: sift the anchors, score the few that remain, decode their boxes."""

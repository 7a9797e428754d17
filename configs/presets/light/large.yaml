# The light system has no size above base, so this is base.

# The light system has no size between tiny and base, so this is base.

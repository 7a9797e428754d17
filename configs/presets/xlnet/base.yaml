# The paper's size with our defaults, which are the defaults in configs/settings.py.

"""The ranges within which `calibrate` may move the parameters that several models share."""

CLOCK_GHZ = (0.001, 1000)
BANDWIDTH_GB_PER_S = (0.1, 1e7)

"""Number formats, casts, MX quantisation and device layouts."""

"""Price paths that exist already, on the host. No GPU scan uses any of this."""

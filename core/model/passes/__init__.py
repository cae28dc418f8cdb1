"""Passes over the typed core. None changes a bit of any measure."""

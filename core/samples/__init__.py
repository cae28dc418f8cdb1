"""Tables of paths, from users and back to them. PyArrow is loaded only from here."""

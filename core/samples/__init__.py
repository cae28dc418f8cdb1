"""Read users' tables of paths, and write boards' paths as tables. These modules load PyArrow."""

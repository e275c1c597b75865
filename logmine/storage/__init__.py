"""Files and stored objects, behind one kind of path."""

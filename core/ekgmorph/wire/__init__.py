"""Between the library's objects and the messages of `ekgmorph.v1`."""

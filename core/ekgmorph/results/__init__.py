"""Morph results, in memory and as folders."""

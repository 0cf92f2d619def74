"""Readers turn the bytes of a dump into rows. They record what a file says; SQL decides what it means."""

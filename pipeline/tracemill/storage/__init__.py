"""Bytes, wherever they lie: files, compression, archives and object stores."""

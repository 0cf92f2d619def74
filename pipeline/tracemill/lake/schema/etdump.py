"""ExecuTorch ETDump."""

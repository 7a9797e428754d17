"""What users start. No file here may share a library's name: DeepSpeed puts this folder on `sys.path`."""

"""The bridge to Hugging Face's transformers."""

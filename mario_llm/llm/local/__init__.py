"""Private: general models that run inside this process, on onnxruntime or transformers."""

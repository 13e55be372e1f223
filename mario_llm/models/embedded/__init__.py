"""Small models on onnxruntime. Importing this package or its catalog loads nothing heavy."""

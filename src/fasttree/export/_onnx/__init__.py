"""A tree or forest in ONNX. Start at `model.py`."""

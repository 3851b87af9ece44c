"""Label images with an exported model. Needs onnxruntime, numpy and pillow, and no torch.

python predict_onnx.py MODEL.onnx IMAGE...
"""

import json
import os
import sys

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnxruntime
from PIL import Image, ImageOps

model, *files = sys.argv[1:]
session = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])
about = {key: json.loads(text) for key, text in session.get_modelmeta().custom_metadata_map.items()}
settings = about["preprocessing"]
resize = ImageOps.fit if settings["resize"] == "centre crop" else Image.Image.resize

for file in files:
    picture = ImageOps.exif_transpose(Image.open(file)).convert("RGB")
    picture = resize(picture, (settings["width"], settings["height"]), Image.Resampling.BILINEAR)
    probabilities, strangeness = session.run(None, {"inputs": np.asarray(picture)[None]})
    label = about["classes"][probabilities.argmax()]
    print(f"{file}: {label}, {probabilities.max():.0%}{', unfamiliar' * int(strangeness[0] > 1)}")

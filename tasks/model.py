"""A model file's weights, as the network takes them."""

from models import weights
from models.network import Params
from tasks.model_file import ModelFile
from training import checkpoint


def load_params(file: ModelFile) -> Params:
    model = file.description
    shapes = weights.shapes(model.architecture, len(model.vocabulary), model.is_dialog)
    params: Params = checkpoint.fill({"params": shapes}, file.arrays, file.path)["params"]
    return params

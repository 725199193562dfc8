"""eole's own model, loss, optimiser and training step."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from eole.config.run import TrainConfig
from eole.inputters.inputter import dict_to_vocabs
from eole.models.model import get_model_class
from eole.trainer import build_trainer
from eole.utils import Statistics
from eole.utils.optimizers import Optimizer

SPECIALS = {"pad_token": "<blank>", "unk_token": "<unk>", "bos_token": "<s>", "eos_token": "</s>"}


def prepare(job: dict[str, Any]) -> tuple[torch.nn.Module, list[Callable[[], object]]]:
    shape, settings = job["model"], job["train"]
    config = TrainConfig(
        data={"corpus": {"path_src": __file__, "path_tgt": __file__}},
        src_vocab=__file__,
        share_vocab=True,
        model={
            "architecture": "transformer",
            "encoder": {"layers": shape["encoder_layers"]},
            "decoder": {"layers": shape["decoder_layers"]},
            "hidden_size": shape["width"],
            "transformer_ff": shape["ffn"],
            "heads": shape["heads"],
            "embeddings": {
                "word_vec_size": shape["width"],
                "position_encoding_type": "SinusoidalInterleaved",
            },
            "share_embeddings": True,
            "share_decoder_embeddings": True,
        },
        training={
            "model_path": job["folder"],
            "compute_dtype": "fp32",
            "optim": "adamw",
            "learning_rate": 1e-4,
            "param_init_method": "xavier_uniform",
            "dropout": [shape["dropout"]],
            "attention_dropout": [0.0],
            "label_smoothing": settings["label_smoothing"],
            "max_grad_norm": settings["clip"],
        },
    )
    pieces = [*SPECIALS.values(), *map(str, range(len(SPECIALS), job["pieces"]))]
    vocabularies = dict_to_vocabs({"src": pieces, "tgt": pieces, "specials": SPECIALS})
    kind = get_model_class(config.model)
    network = kind.for_training(config.model, vocabularies, config.training, device_id=-1)
    for name, module in network.named_modules():
        if name.endswith("mlp.dropout_1"):  # the others have none inside a feed-forward block
            module.p = 0
    optimiser = Optimizer.from_config(network, config)
    trainer = build_trainer(config, -1, network, vocabularies, optimiser)
    network.train()

    def update(source: torch.Tensor, previous: torch.Tensor, target: torch.Tensor) -> None:
        batch = {
            "src": source,
            "srclen": (source != 0).sum(dim=1),
            "tgt": torch.cat([previous[:, :1], target], dim=1),
            "cid": ["corpus"] * len(source),
            "cid_line_number": [0] * len(source),
            "images": None,
            "prefix_len": None,
        }
        trainer._train_step([batch], len(source), Statistics(), Statistics())

    return network, [functools.partial(update, *batch) for batch in job["batches"]]

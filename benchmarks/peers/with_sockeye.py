"""Sockeye's own traced model, loss, optimiser and training step."""

import argparse
import functools
from collections.abc import Callable
from typing import Any
from unittest import mock

import torch
from sockeye import arguments, data_io, model, optimizers, train, training


def prepare(job: dict[str, Any]) -> tuple[torch.nn.Module, list[Callable[[], object]]]:
    shape, settings, pieces = job["model"], job["train"], job["pieces"]
    before, after = ("n", "dr") if shape["norm"] == "pre" else ("", "drn")
    options = {
        **dict.fromkeys(("source", "target", "validation-source", "validation-target"), __file__),
        "output": job["folder"],
        "num-layers": f"{shape['encoder_layers']}:{shape['decoder_layers']}",
        "transformer-model-size": shape["width"],
        "transformer-feed-forward-num-hidden": shape["ffn"],
        "transformer-attention-heads": shape["heads"],
        "transformer-preprocess": f"{before}:{before}",
        "transformer-postprocess": f"{after}:{after}",
        "transformer-dropout-prepost": shape["dropout"],
        "transformer-dropout-attention": 0,
        "transformer-dropout-act": 0,
        "weight-tying-type": "src_trg_softmax",
        "label-smoothing": settings["label_smoothing"],
        "gradient-clipping-type": "norm" if settings["clip"] else "none",
        "gradient-clipping-threshold": settings["clip"] or -1,
    }
    parser = arguments.ConfigArgumentParser()
    arguments.add_train_cli_args(parser)
    args: argparse.Namespace = parser.parse_args([f"--{k}={v}" for k, v in options.items()])
    data = data_io.DataConfig(mock.MagicMock(), 256, 256, 1, 1)
    config = train.create_model_config(args, [pieces], [pieces], 256, 256, data)
    network = model.SockeyeModel(config)
    network.apply(model.initialize_parameters)
    batches = [
        data_io.create_batch_from_parallel_sample(*(side[..., None] for side in batch))
        for batch in job["batches"]
    ]
    first = batches[0]
    inputs = first.source, first.source_length, first.target, first.target_length
    traced = torch.jit.trace(network, inputs, strict=False)
    losses, optimising = train.create_losses(args, [pieces]), train.create_optimizer_config(args)
    kind, keywords, zeroing = optimizers.get_optimizer(optimising)
    trainer = training.EarlyStoppingTrainer(
        config=mock.MagicMock(update_interval=1, output_dir=args.output),
        optimizer_config=optimising,
        sockeye_model=network,
        model_object=training.ModelWithLoss(traced, losses),
        optimizer=kind(network.parameters(), **keywords),
        lr_scheduler=None,
        zero_grad_kwargs=zeroing,
        loss_functions=losses,
        device=torch.device("cpu"),
    )
    trainer.state = training.TrainState("perplexity")
    return network, [functools.partial(trainer._step, batch) for batch in batches]

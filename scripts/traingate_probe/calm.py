"""Switching off what rightly differs between two splits of a batch: dropout, and batch statistics."""

from __future__ import annotations

from typing import Any

import torch

from traingate_probe.patching import replace

_DROPOUTS = ("dropout", "dropout1d", "dropout2d", "dropout3d", "alpha_dropout", "feature_alpha_dropout")


def switch_dropout_off() -> None:
    functional = torch.nn.functional
    for name in _DROPOUTS:
        setattr(functional, name, _no_dropout)
    replace(functional, "scaled_dot_product_attention", _attend)
    replace(torch.nn.RNNBase, "__init__", _make_recurrent)


def _no_dropout(
    input: torch.Tensor, p: float = 0.5, training: bool = True, inplace: bool = False
) -> torch.Tensor:
    return input


def _attend(original: Any, *arguments: Any, **keywords: Any) -> Any:
    if len(arguments) > 4:
        return original(*arguments[:4], 0.0, *arguments[5:], **keywords)
    return original(*arguments, **{**keywords, "dropout_p": 0.0})


def _make_recurrent(original: Any, module: Any, *arguments: Any, **keywords: Any) -> None:
    original(module, *arguments, **keywords)
    module.dropout = 0.0


def freeze_batch_statistics(model: Any) -> dict[str, bool]:
    """Each such layer that was training, by type, and whether it has running statistics to use instead."""
    found = {}
    for layer in model.modules():
        has_statistics = getattr(layer, "running_mean", None) is not None
        if has_statistics or any("BatchNorm" in cls.__name__ for cls in type(layer).__mro__):
            if layer.training or not has_statistics:
                found[type(layer).__name__] = has_statistics
            layer.training = False
    return found

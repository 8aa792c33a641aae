"""Every use of what PyTorch keeps private, so that a new release has one file to break."""

from __future__ import annotations

import json
import math
import sys
import traceback
import weakref
from typing import Any

import torch
from torch.utils.data import dataloader

LoaderIterator = dataloader._BaseDataLoaderIter
ITERATOR_METHODS = ("__init__", "_reset", "_next_index", "__next__")
COLLATE = "_collate_fn"
GradScaler = getattr(torch.amp, "GradScaler", None) or torch.cuda.amp.GradScaler
CLIPPERS = ("clip_grad_norm_", "clip_grad_value_", "clip_grads_with_norm_", "_clip_grads_with_norm_")
_WRAPPERS = {
    "DistributedDataParallel": "module",
    "DataParallel": "module",
    "DeepSpeedEngine": "module",
    "Float16Module": "module",
    "OptimizedModule": "_orig_mod",
    "FullyShardedDataParallel": "_fsdp_wrapped_module",
    "ActivationWrapper": "_checkpoint_wrapped_module",
    "_FabricModule": "_forward_module",
}
# Marks of a parameter that a framework has cut up in a way that the probe cannot undo.
_CUT_UP = ("_is_flat_param", "_fsdp_flattened", "ds_id", "tensor_model_parallel")
_OWN_PACKAGES = ("torch", "traingate_probe")
_MEANS = ("NllLoss", "MseLoss", "BinaryCrossEntropy", "SmoothL1Loss", "HuberLoss")
_layers: Any = weakref.WeakKeyDictionary()  # by model, its kinds of layer that cuDNN computes


is_compiling = getattr(getattr(torch, "compiler", None), "is_compiling", None) or torch._utils.is_compiling


def keep_default_device() -> None:
    """`torch.device` lists the functions that obey it once. That must come before any is replaced."""
    from torch.utils._device import _device_constructors

    _device_constructors()


def wrap_engine(run_backward: Any) -> None:
    """It gets the original, the roots, their seeds, and whether gradients accumulate or make a graph.

    Pipelines that free their outputs call the engine itself.
    """
    names = ("tensors", "grad_tensors", "keep_graph", "create_graph", "inputs")
    run = torch.autograd.Variable._execution_engine.run_backward

    class Engine(torch._C._ImperativeEngine):
        def run_backward(self, *arguments: Any, **keywords: Any) -> Any:
            given = {**dict(zip((*names, "allow_unreachable", "accumulate_grad"), arguments)), **keywords}
            roots, seeds = given.pop("tensors"), given.pop("grad_tensors")

            def original(roots: Any, seeds: Any) -> Any:
                return run(roots, seeds, **given)

            return run_backward(original, roots, seeds, given.get("accumulate_grad"), given["create_graph"])

    torch.autograd.Variable._execution_engine = Engine()


def is_a(thing: Any, class_name: str) -> bool:
    return any(cls.__name__ == class_name for cls in type(thing).__mro__)


def wrapped_child(module: Any) -> str | None:
    return next((_WRAPPERS[c.__name__] for c in type(module).__mro__ if c.__name__ in _WRAPPERS), None)


def is_cut_up(parameter: Any) -> bool:
    return any(getattr(parameter, mark, False) is not False for mark in _CUT_UP)


def uncompiled(function: Any) -> Any:
    """torch.compile neither traces it nor compiles what it calls."""
    return torch._disable_dynamo(lambda *arguments, **keywords: function(*arguments, **keywords))


def is_compiled_region() -> bool:
    """Whether torch.compile would take hold of a function that is called now."""
    frames = torch._C._dynamo.eval_frame
    return bool(frames.get_eval_frame_callback()) if hasattr(frames, "get_eval_frame_callback") else False


def never_compile_alone(function: Any) -> None:
    if frames := sys.modules.get("torch._dynamo.eval_frame"):
        frames.skip_code(function.__code__)


def is_transforming() -> bool:
    """Inside vmap, jit.trace and their like, tensors are stand-ins."""
    return bool(torch._C._functorch.peek_interpreter_stack() or torch._C._get_tracing_state())


def autocast_types() -> list[Any]:
    """Those in use now."""
    if not torch._C._is_any_autocast_enabled():
        return []
    if hasattr(torch, "get_autocast_dtype"):
        return [torch.get_autocast_dtype(kind) for kind in ("cpu", "cuda") if torch.is_autocast_enabled(kind)]
    return [torch.get_autocast_gpu_dtype() if torch.is_autocast_enabled() else torch.get_autocast_cpu_dtype()]


def shard_of(tensor: Any) -> tuple[Any, tuple[int, ...], str]:
    """This rank's part, its offset, and a label. Parts of one label are copies; the others add up."""
    if not hasattr(tensor, "placements"):
        return tensor, (0,) * tensor.dim(), ""
    package = sys.modules[type(tensor).__module__].__package__
    utilities = sys.modules.get("torch.distributed.tensor._utils") or sys.modules[f"{package}._utils"]
    mesh, places, local = tensor.device_mesh, tensor.placements, tensor._local_tensor
    _, offset = utilities.compute_local_shape_and_global_offset(tensor.shape, mesh, places)
    coordinate = mesh.get_coordinate()
    for axis, place in enumerate(places):
        if place.is_partial() and place.reduce_op == "avg":
            local = local / mesh.size(axis)
    return local, offset, ",".join(str(at) for at, p in zip(coordinate, places) if not p.is_replicate())


def whole_copies(model: Any) -> dict[int, Any]:
    """FSDP2 computes with a gathered copy of each parameter. By the id of the sharded one."""
    copies = {}
    for module in model.modules():
        if hasattr(module, "_get_fsdp_state"):
            state = module._get_fsdp_state()
            groups = getattr(state, "_fsdp_param_groups", None) or [state._fsdp_param_group]
            for held in (held for group in groups if group for held in group.fsdp_params):
                copies[id(held.sharded_param)] = getattr(held, "_unsharded_param", None)
    return copies


def is_stepped_view(tensor: Any) -> bool:
    """Megatron's optimizer steps slices of the parameters. A hook on one crashes the process."""
    return not isinstance(tensor, torch.nn.Parameter) and bool(tensor._is_view())


def hook_first(parameter: Any, hook: Any) -> Any:
    """Before the trainer's own hooks, so that it sees the gradient as autograd made it."""
    handle = parameter.register_hook(hook)
    hooks = parameter._backward_hooks
    for key in [key for key in hooks if key != handle.id]:
        hooks[key] = hooks.pop(key)
    return handle


def weights_of(loss: Any) -> tuple[Any, Any]:
    """If the loss is a mean times constants: their product. If it is a mean or a sum: each term's weight."""
    node, weight = loss.grad_fn, 1.0
    while node:
        name, inputs = node.name(), [source for source, _ in node.next_functions if source]
        if name.startswith(_MEANS) and node._saved_reduction == 1:
            return weight, weight / node._saved_total_weight.double() if _has_count(node) else None
        if name == "MeanBackward0" and node._saved_self_sym_numel > 1:
            return weight, weight / node._saved_self_sym_numel
        if name.startswith(_MEANS) or (name == "SumBackward0" and math.prod(node._saved_self_sym_sizes) > 1):
            return None, weight
        if len(inputs) != 1 or not node.next_functions[0][0]:
            break
        if name.startswith(("MulBackward", "DivBackward")):
            if (other := _saved(node, "other")) is None or other.numel() != 1:
                break
            other = other.reshape(()).double()
            weight = weight * other if name.startswith("Mul") else weight / other
        elif name not in ("ToCopyBackward0", "MeanBackward0", "NegBackward0"):
            break
        node = inputs[0]
    return None, None


def _has_count(node: Any) -> bool:
    return node.name().startswith("NllLoss") and _saved(node, "total_weight") is not None


def _saved(node: Any, name: str) -> Any:
    """None if a hook holds it, as that of activation checkpointing does, which lets it be read only once."""
    if getattr(getattr(node, f"_raw_saved_{name}", None), "unpack_hook", None):
        return None
    return torch.as_tensor(getattr(node, f"_saved_{name}")).detach()


def wrap_steps(wrap: Any) -> None:
    """Each class of optimizer has its step wrapped once, by this function of PyTorch's."""
    original = torch.optim.Optimizer.profile_hook_step
    torch.optim.Optimizer.profile_hook_step = staticmethod(lambda step: original(wrap(step)))


def unpatched(function: Any) -> Any:
    """If a trainer wraps a method of Tensor, a mode is handed the wrapper, which is already running."""
    if getattr(function, "__globals__", {}).get("__name__", "torch").partition(".")[0] in _OWN_PACKAGES:
        return function
    name = next((name for name, method in vars(torch.Tensor).items() if method is function), "")
    return getattr(torch.Tensor.__base__, name, function)


def take_mode_off(mode: Any) -> bool:
    """From wherever it lies among the torch function modes. Whether it was there."""
    modes = [torch._C._pop_torch_function_stack() for _ in range(torch._C._len_torch_function_stack())]
    for other in reversed(modes):
        if other is not mode:
            torch._C._push_on_torch_function_stack(other)
    return any(other is mode for other in modes)


def put_mode_on(mode: Any) -> None:
    """Beneath the trainer's own modes, which it takes off in order; only a default device lies lower."""
    modes = [torch._C._pop_torch_function_stack() for _ in range(torch._C._len_torch_function_stack())]
    default = getattr(getattr(torch, "_GLOBAL_DEVICE_CONTEXT", None), "device_context", None)
    modes.insert(len(modes) - (bool(modes) and modes[-1] is default), mode)
    for one in reversed(modes):
        torch._C._push_on_torch_function_stack(one)


def rounded_products(model: Any) -> str:
    """The coarser type, if any, in which this model's float32 products are computed."""
    if model not in _layers:
        kinds = {"conv": torch.nn.modules.conv._ConvNd, "rnn": torch.nn.RNNBase}
        _layers[model] = [name for name in kinds if any(isinstance(m, kinds[name]) for m in model.modules())]
    return rounding_on(any(parameter.is_cuda for parameter in model.parameters()), *_layers[model])


def rounding_on(is_cuda: bool, *layers: str) -> str:
    """Of matrix products, and of those in these kinds of cuDNN's layers."""
    backends = torch.backends
    if not is_cuda:
        setting = getattr(getattr(backends.mkldnn, "matmul", None), "fp32_precision", "")
        return "bfloat16" if setting == "bf16" else ""
    if hasattr(backends, "fp32_precision"):  # Once that is set, reading allow_tf32 raises.
        settings = [backends.cuda.matmul, *(getattr(backends.cudnn, name) for name in layers)]
        return "tf32" * any(setting.fp32_precision == "tf32" for setting in settings)
    return "tf32" * bool(backends.cuda.matmul.allow_tf32 or (layers and backends.cudnn.allow_tf32))


def loss_scale(scaler: Any) -> Any:
    return scaler._scale.clone() if scaler.is_enabled() else None


def count_collectives() -> int | None:
    """Of the default group, those of DDP's reducer included."""
    if not (torch.distributed.is_available() and torch.distributed.is_initialized()):
        return None
    try:
        return int(torch.distributed.group.WORLD._get_sequence_number_for_group())
    except RuntimeError:  # Not every backend counts.
        return None


def has_one_group() -> bool:
    """Then `count_collectives` counts all."""
    return torch.distributed.is_available() and len(torch.distributed.distributed_c10d._world.pg_map) == 1


def last_collective() -> str:
    """From the flight recorder, where this release and backend have one."""
    for name in ("_dump_nccl_trace_json", "_dump_fr_trace_json"):
        dump = getattr(getattr(torch._C, "_distributed_c10d", None), name, None)
        if dump and (entries := json.loads(dump()).get("entries")):
            return str(entries[-1]["profiling_name"]).partition(":")[2]
    return ""


def is_saved(module: Any, buffer_name: str) -> bool:
    return buffer_name not in module._non_persistent_buffers_set


def is_making_state() -> bool:
    """PyTorch's distributed checkpoints step a new optimizer at a rate of 0, to have a state to load into."""
    return any(
        frame.f_code.co_name == "_init_optim_state" for frame, _ in traceback.walk_stack(sys._getframe())
    )


def forget_copies(model: Any) -> None:
    """FSDP2 may keep the weights that it gathered for the last call."""
    for module in model.modules():
        if hasattr(module, "_get_fsdp_state"):
            module.reshard()


def indices_to_come(iterator: Any) -> Any:
    return iterator._sampler_iter


def steer_loaders(choose: Any) -> None:
    """It gets a loader and its sampler of batches, and gives the one to read and to count instead."""
    own = dataloader.DataLoader._index_sampler.fget
    dataloader.DataLoader._index_sampler = property(lambda loader: choose(loader, own(loader)))

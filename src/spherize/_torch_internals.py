"""Every private part of PyTorch that spherize leans on, so that a new release breaks one file.

`tests/test_torch_internals.py` checks each of them, and that no other module names one.
"""

from collections.abc import Callable
from types import FrameType
from typing import Any, TypeVar

import torch
from torch import Tensor, nn
from torch._ops import HigherOrderOperator, OperatorBase, OpOverloadPacket
from torch._subclasses.fake_tensor import is_fake
from torch.autograd import forward_ad
from torch.utils._python_dispatch import _disable_current_modes as without_dispatch_modes
from torch.utils._python_dispatch import is_in_torch_dispatch_mode
from torch.utils._pytree import tree_flatten, tree_unflatten

__all__ = ["HigherOrderOperator", "is_fake", "tree_flatten", "tree_unflatten", "without_dispatch_modes"]

Function = TypeVar("Function", bound=Callable[..., Any])

without_function_modes = torch._C.DisableTorchFunction
is_in_functorch = torch._C._are_functorch_transforms_active
is_jit_tracing = torch._C._is_tracing


def innermost_function_mode(kind: type) -> Any:
    """The last `TorchFunctionMode` of that class to be entered on this thread, or None."""
    for place in reversed(range(torch._C._len_torch_function_stack())):
        if isinstance(mode := torch._C._get_function_stack_at(place), kind):
            return mode
    return None


def is_in_backward() -> bool:
    return torch._C._current_graph_task_id() >= 0


def is_in_forward_ad() -> bool:
    return forward_ad._current_level >= 0


def is_in_make_fx() -> bool:
    """Outside `torch.compile`, which also uses it."""
    if not is_in_torch_dispatch_mode() or torch.compiler.is_dynamo_compiling():
        return False
    from torch.fx.experimental.proxy_tensor import get_proxy_mode

    return torch._guards.CompileContext.try_get() is None and get_proxy_mode() is not None


def saved_tensors_hooks() -> Any:
    """The innermost pair, such as a checkpoint's, or None."""
    return torch._C._autograd._top_saved_tensors_default_hooks(False)


def memory_of(x: Tensor) -> int:
    """A number that tensors have in common if they share their storage."""
    return x.untyped_storage()._cdata


def has_other_views(x: Tensor) -> bool:
    """Whether any tensor but `x` and its base holds its storage."""
    storage = x.untyped_storage()  # which holds it too
    return torch._C._storage_Use_Count(storage._cdata) > 2 + (x._base is not None)


def is_operator(function: Any) -> bool:
    """Whether it is one of `torch.ops`."""
    return isinstance(function, OperatorBase | OpOverloadPacket)


def is_compiled(module: nn.Module) -> bool:
    """Whether it is what `torch.compile` returns."""
    return "_orig_mod" in module._modules


def is_compiled_code(frame: FrameType) -> bool:
    """Whether it runs a graph that `torch.compile` made."""
    name = frame.f_globals.get("__name__", "")
    return name.startswith(("torch._functorch._aot_autograd", "torch._inductor"))


def constant_when_compiled(function: Function) -> Function:
    """`torch.compiler.assume_constant_result`, without the seconds that importing Dynamo takes."""
    vars(function)["_dynamo_marked_constant"] = True
    return function


def show_modes_when_compiled(*functions: Callable[..., Any]) -> None:
    """Have Dynamo hand these to a `TorchFunctionMode`, as eager code does."""
    from torch._dynamo.variables.torch import get_overridable_functions

    get_overridable_functions().update(functions)


def conv_pads(layer: nn.Conv2d) -> list[int]:
    """Its padding as `F.pad` takes it."""
    return layer._reversed_padding_repeated_twice


def output_padding(layer: nn.ConvTranspose2d, x: Tensor, output_size: list[int] | None) -> list[int]:
    """What makes its output that size."""
    sizes = (layer.stride, layer.padding, layer.kernel_size, layer.dilation)
    stride, padding, kernel, dilation = (list(map(int, size)) for size in sizes)
    return layer._output_padding(x, output_size, stride, padding, kernel, 2, dilation)

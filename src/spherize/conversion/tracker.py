"""What one call of a converted model knows of where its tensors lie on the sphere.

Most tensors are whole maps, or no maps at all, and have no record. One that was padded, cropped or
transposed has an `Extent` until the call ends. Where a function might have moved its pixels in a way that
is not followed, its size is noted as lost, and a window then refuses a map of that size.
"""

from functools import cache
from typing import Any
from weakref import ref

import torch
from torch import Tensor, nn
from torch.compiler import is_dynamo_compiling

from spherize._ops.pads import EXTENT, NO_PADS, Extent, get_extent, set_extent
from spherize._ops.tensors import is_recomputing, tensors_in
from spherize._torch_internals import constant_when_compiled, is_in_functorch, is_jit_tracing, is_operator

Size = tuple[int, int]
PLAIN = Extent()
LIKE_ANOTHER = ("to", "type_as", "expand_as", "view_as")  # they take only its type or its shape

# Besides the operators that PyTorch tags as pointwise, these leave each pixel in its place wherever they
# keep a map's height and width.
_IN_PLACE = """
    to type type_as float double half bfloat16 long int bool byte cpu cuda contiguous detach copy deepcopy
    requires_grad fill zero and or radd rsub rmul rdiv rtruediv rpow truediv iadd isub imul idiv itruediv
    ipow invert floordiv floor_divide mod multiply subtract divide negative absolute where masked_fill
    tensor as_tensor broadcast_to broadcast_tensors expand expand_as repeat repeat_interleave tile view
    view_as reshape reshape_as flatten unflatten squeeze unsqueeze cat concat concatenate stack chunk split
    split_with_sizes tensor_split unbind narrow select channel_shuffle sum mean var std var_mean std_mean
    max min amax amin prod logsumexp norm normalize linalg_norm linalg_vector_norm log_sigmoid
"""
_ACTIVATIONS = {name.lower() for name in nn.modules.activation.__all__} - {"multiheadattention"}


class Tracker:
    def __init__(self, inputs: list[Tensor]) -> None:
        self.sizes: list[Size] = []  # of whole maps; it also stands for this call in what outlives it
        self.lost: list[Size] = []
        self.grown: list[Size] = []  # of maps that have more columns than on the plane
        self.is_rounded = False  # whether a stride did not divide a circle
        self.is_stretched = False  # whether that circle was padded to make it fit
        self.is_active = self.is_recomputing = is_recomputing()
        self.tagged: list[Any] = []
        self.tagged_sizes: set[Size] = set()
        self.memories: list[Any] = []  # that hold records
        self.has_other_records = False  # made where tensors have no memory, as in a compiled part
        self.batch = inputs[0].shape[0] if inputs and inputs[0].dim() == 4 else None
        for x in inputs:
            if x.dim() > 2 and not self.is_recomputing and _has_storage(x):
                # A record that left an earlier call must go, or a checkpoint of this one would find it.
                getattr(x.untyped_storage(), EXTENT, {}).pop(_place_in_memory(x), None)
            if self.extent(x) is None and x.dim() == 4:
                self.note_whole(x)

    def fork(self) -> "Tracker":
        twin = Tracker([])
        twin.sizes, twin.lost, twin.grown = list(self.sizes), list(self.lost), list(self.grown)
        twin.is_active, twin.is_rounded = self.is_active, self.is_rounded
        twin.is_stretched = self.is_stretched
        return twin

    def note_whole(self, x: Tensor, dims: Size = (-2, -1)) -> None:
        if (size := size_at(x, dims)) not in self.sizes and 0 not in size:
            self.sizes.append(size)

    def is_whole(self, x: Tensor, dims: Size = (-2, -1)) -> bool:
        """Whether `x` has the size of a map that this call has seen."""
        return x.dim() > max(2, -min(dims) - 1) and size_at(x, dims) in self.sizes

    def extent(self, x: Any) -> Extent | None:
        if not self.is_active or not isinstance(x, Tensor):
            return None
        extent = get_extent(x)
        if extent is not None or is_dynamo_compiling():
            return extent
        if not _has_storage(x) or not (
            self.is_recomputing or (x.dim() > 2 and size_at(x) in self.tagged_sizes)
        ):
            return None
        # Hooks and checkpoints hand on a new tensor over the same memory.
        records = getattr(x.untyped_storage(), EXTENT, {})
        sizes, extent = records.get(_place_in_memory(x), (self.sizes, None))
        if sizes is not self.sizes:
            if not self.is_recomputing:  # it left an earlier call, and is now a map like any other
                return None
            self.sizes += [size for size in sizes if size not in self.sizes]
        return None if extent is None else self.extent(self.tag(x, extent))

    def tag(self, x: Tensor, extent: Extent | None) -> Tensor:
        if extent is not None and extent.pads == NO_PADS and sorted(extent.dims) == list(extent.dims):
            extent = None
        if extent is None and self.extent(x) is None:
            return x
        self.is_active = True
        set_extent(x, extent)
        if not is_dynamo_compiling():
            self.tagged.append(ref(x))
        if _has_storage(x):
            self.tagged_sizes.add(size_at(x))
            self.memories.append(ref(x.untyped_storage()))
            vars(x.untyped_storage()).setdefault(EXTENT, {})[_place_in_memory(x)] = self.sizes, extent
        else:
            self.has_other_records = True
        return x

    def lose(self, x: Tensor, extent: Extent) -> None:
        self.lost.append(size_at(x, (min(extent.dims), max(extent.dims))))

    def is_lost(self, x: Any) -> bool:
        if not isinstance(x, Tensor) or x.dim() < 3 or size_at(x) not in self.lost:
            return False
        return size_at(x) not in self.sizes and self.extent(x) is None and not self.is_recomputing

    def carry(self, function: Any, args: Any, kwargs: Any, result: Any) -> None:
        """Pass the extents of a function's arguments on to its results, or note that they are lost."""
        if self._has_only_dead_records():
            return
        name, is_pointwise = _classify(function)
        if name == "setitem" and not isinstance(args[2], Tensor):
            return
        outputs = _tensors([args[0] if name == "setitem" else result])
        if not outputs:
            return
        inputs = _tensors([*args, *kwargs.values()])
        if name in ("to", "type_as") or name.endswith("_like"):
            inputs = inputs[:1]
        tagged = [x for x in inputs if self.extent(x) is not None]
        if not tagged:
            return
        x, extent = tagged[0], self.extent(tagged[0]) or PLAIN
        size, dims = size_at(x, extent.dims), extent.dims
        along_others = name in ("linear", "layer_norm") and -1 not in dims
        keeps_pixels = along_others or is_pointwise or name in ("setitem", "get")
        others = [y for y in inputs if y.dim() >= -min(dims) and size_at(y, dims) == size]
        for y in outputs:
            if not keeps_pixels or y.dim() < -min(dims) or size_at(y, dims) != size:
                self.lose(x, extent)
                if name != "setitem" and y is x:
                    self.tag(y, None)
            elif size in self.sizes and any(self.extent(other) is None for other in others):
                self.tag(y, None)  # it was padded or cropped to match a whole map
            else:
                self._merge(y, extent, [self.extent(other) for other in others])

    def carry_past(self, args: Any, result: Any) -> None:
        """For a compiled checkpoint, whose body can tell nothing to the outside."""
        if tagged := [x for x in tensors_in(args) if self.extent(x) is not None]:
            extent = self.extent(tagged[0]) or PLAIN
            for y in [y for y in tensors_in([result]) if y.dim() == 4]:
                if size_at(y) == size_at(tagged[0]):
                    self.tag(y, extent._replace(is_filled=False))
                elif not _is_at_some_stride(size_at(y)[1], size_at(tagged[0])[1] - extent.spare_columns):
                    self.lose(y, PLAIN)

    def release(self, result: Any) -> None:
        """No record leaves the model."""
        if not self.is_active:
            return
        if is_dynamo_compiling():
            for y in tensors_in([result]):
                if get_extent(y) is not None:
                    set_extent(y, None)
            return
        for x in [*(tagged() for tagged in self.tagged), *tensors_in([result])]:
            if x is not None:
                vars(x).pop(EXTENT, None)

    def _has_only_dead_records(self) -> bool:
        """As after a pad and its window. The rest of the call then runs as if there had been none."""
        if is_dynamo_compiling() or self.is_recomputing or not self.memories:
            return False
        self.memories = [memory for memory in self.memories if memory() is not None]
        self.is_active = bool(self.memories) or self.has_other_records
        return not self.is_active

    def _merge(self, y: Tensor, first: Extent, extents: list[Extent | None]) -> None:
        known = [extent for extent in extents if extent is not None]
        is_filled = all(extent is not None and extent.is_filled for extent in extents)
        is_alike = all(
            (extent.spare_columns, extent.dims) == (first.spare_columns, first.dims) for extent in known
        )
        is_aligned = all(extent.pads[:2] == first.pads[:2] for extent in known)
        if is_alike and (is_aligned or is_filled or first.spare_columns < 0):
            top, bottom = (min([extent.pads[side] for extent in known]) for side in (2, 3))
            self.tag(
                y, first._replace(pads=first.pads._replace(top=top, bottom=bottom), is_filled=is_filled)
            )
        else:
            self.lose(y, first)
            self.tag(y, None)


def size_at(x: Tensor, dims: Size = (-2, -1)) -> Size:
    shape = x.shape
    height, width = shape[dims[0]], shape[dims[1]]
    return (height, width) if type(height) is type(width) is int else (_fixed(height), _fixed(width))


def _fixed(size: Any) -> int:
    """An exported graph's free sizes, such as its batch, must stay free. No map has one."""
    if not is_dynamo_compiling() and isinstance(size, torch.SymInt):
        return size.node.maybe_as_int() or 0
    return int(size)


def _is_at_some_stride(width: int, circle: int) -> bool:
    return width in [-(-circle // 2**power) for power in range(8)]


def _tensors(values: list[Any]) -> list[Tensor]:
    flat = [x for value in values for x in (value if isinstance(value, (list, tuple)) else (value,))]
    return [x for x in flat if isinstance(x, Tensor)]


def name_of(function: Any) -> str:
    """The same for a method, a function and an operator, in place or not."""
    return getattr(function, "__name__", "").partition(".")[0].strip("_")


@constant_when_compiled
def _classify(function: Any) -> tuple[str, bool]:
    return name_of(function), _is_pointwise(name_of(function))


@cache
def _is_pointwise(name: str) -> bool:
    if name in _IN_PLACE.split() or name.replace("_", "") in _ACTIVATIONS:
        return True
    if name.endswith(("_like", "_norm")) or "dropout" in name:
        return True
    operator = getattr(torch.ops.aten, name, None) if name else None
    overloads = operator.overloads() if operator is not None and is_operator(operator) else []
    return any(torch.Tag.pointwise in getattr(operator, overload).tags for overload in overloads)


def _has_storage(x: Tensor) -> bool:
    if is_dynamo_compiling() or is_in_functorch() or is_jit_tracing():
        return False
    return not nn.parameter.is_lazy(x) and x.layout == torch.strided


def _place_in_memory(x: Tensor) -> Any:
    place = x.storage_offset(), x.shape, x.stride()
    return place if type(x) is Tensor else repr(place)  # the sizes of an exported graph cannot be hashed

"""What a differentiation rule is given."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NoReturn

import onnx

from ekgmorph.errors import InputError
from ekgmorph_trainer.gradients.building import Array, Builder, attributes_of


@dataclass(frozen=True)
class Site:
    """Input number `position` of a node. `gradients` are its outputs', or "" where unused."""

    build: Builder
    node: onnx.NodeProto
    gradients: list[str]
    position: int

    @property
    def x(self) -> str:
        return self.node.input[self.position]

    @property
    def y(self) -> str:
        return self.node.output[0]

    @property
    def g(self) -> str:
        return self.gradients[0]

    @property
    def shape(self) -> list[int]:
        return self.build.shape(self.x)

    def attribute(self, name: str, default: Any = None) -> Any:
        return attributes_of(self.node).get(name, default)

    def input(self, position: int) -> str:
        """ "" for an optional input that is left out."""
        return self.node.input[position] if position < len(self.node.input) else ""

    def fixed(self, position: int) -> Array:
        """The value of an input that has to be a constant."""
        if not self.build.is_fixed(self.input(position)):
            self.refuse("with parameters that are computed from the input")
        return self.build.value(self.input(position))

    def first_only(self) -> None:
        if self.position:
            self.refuse("with parameters that are computed from the input")

    def unbroadcast(self, gradient: str, shape: list[int] | None = None) -> str:
        """Sum a gradient of `shape`, by default the output's, over the axes that `x` lacks."""
        full = self.build.shape(self.y) if shape is None else shape
        own = [1] * (len(full) - len(self.shape)) + self.shape
        if axes := [axis for axis, size in enumerate(own) if size == 1 != full[axis]]:
            gradient = self.build("ReduceSum", gradient, axes)
        return gradient if len(full) == len(self.shape) else self.build.like(gradient, self.x)

    def refuse(self, how: str) -> NoReturn:
        raise InputError(
            f"the predictor uses the operator {self.node.op_type} {how}, which cannot be "
            "differentiated; export the network without it"
        )


# Adds the nodes that compute the gradient at a site, and gives their output, or "" for none.
Rule = Callable[[Site], str]

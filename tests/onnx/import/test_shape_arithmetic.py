"""Drawn computations on a shape, which the importer follows entry by entry, against onnxruntime.

GYRE_TRIALS sets how many there are.
"""

import os

import numpy as np
import onnx
from onnx import TensorProto, helper
from support import by_onnxruntime, floats, imported, of_node


class Draft:
    """A graph in the making. `vectors` has the length of each i64 vector so far."""

    def __init__(self, seed):
        self.r, self.nodes = np.random.default_rng(seed), []
        self.vectors = {self.node("Shape", "x"): 3, "given": 2}

    def node(self, op, *inputs, **attributes):
        self.nodes.append(helper.make_node(op, inputs, [f"v{len(self.nodes)}"], **attributes))
        return self.nodes[-1].output[0]

    def constant(self, numbers):
        return self.node(
            "Constant", value=onnx.numpy_helper.from_array(np.array(numbers, np.int64))
        )

    def beside(self, length):
        """Something that broadcasts with a vector of that length."""
        if self.r.random() < 0.4:
            return self.constant(self.r.integers(-2, 4, self.r.choice([1, length])))
        fitting = [name for name, own in self.vectors.items() if own in (1, length)]
        return str(self.r.choice(fitting))

    def grow(self):
        r, node = self.r, self.node
        a = str(r.choice([*self.vectors]))
        length = self.vectors[a]
        match r.integers(9):
            case 0 | 1:
                y = node(r.choice(["Add", "Sub", "Mul", "Min", "Max"]), a, self.beside(length))
            case 2:
                y = node(r.choice(["Div", "Mod"]), a, self.constant(r.choice([-3, 1, 2])))
            case 3:
                asked = node(r.choice(["Equal", "Less"]), a, self.beside(length))
                y = node("Where", asked, self.beside(length), self.beside(length))
            case 4:
                to = r.choice([TensorProto.INT32, TensorProto.FLOAT, TensorProto.BOOL])
                y = node("Cast", node("Cast", a, to=to), to=TensorProto.INT64)
            case 5:
                at = r.integers(-length, length, r.integers(1, 4))
                y, length = node("Gather", a, self.constant(at)), len(at)
            case 6:
                b = str(r.choice([*self.vectors]))
                y, length = node("Concat", a, b, axis=0), length + self.vectors[b]
            case 7:
                factors = node("Slice", a, self.constant([-2]), self.constant([99]))
                y, length = node("ReduceProd", factors), 1
            case _:
                y = node(r.choice(["Neg", "Abs"]), a)
        self.vectors[y] = length


def drawn_model(seed):
    draft = Draft(seed)
    for _ in range(12):
        draft.grow()
    model, _ = of_node("Shape", {"x": floats(1, 1, 1), "given": np.zeros(2, np.int64)})
    model.graph.input[1].type.tensor_type.shape.dim[0].dim_value = 2
    del model.graph.node[:], model.graph.output[:]
    model.graph.node.extend(draft.nodes)
    model.graph.output.extend(map(helper.make_empty_tensor_value_info, [*draft.vectors][2:]))
    return model


def test_drawn_computations():
    for seed in range(int(os.environ.get("GYRE_TRIALS", 300))):
        model, r = drawn_model(seed), np.random.default_rng(seed)
        net = imported(model, varying=(0, 1, 2))
        for _ in range(3):
            inputs = {"x": floats(*r.integers(0, 4, 3)), "given": r.integers(-2, 3, 2)}
            found = [np.asarray(y).tolist() for y in net(inputs).values()]
            assert found == [y.tolist() for y in by_onnxruntime(model, inputs)], seed

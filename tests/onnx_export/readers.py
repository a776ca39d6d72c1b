"""The programs that read an exported model. Each is called with the inputs by name, gives the
results in order, and feeds the model's state back to it."""

import gyre as gy
import numpy as np
import onnx
import onnxruntime


class Reader:
    def __init__(self, path):
        onnx.checker.check_model(path, full_check=True)
        self.model = onnx.load(path)
        self.names = [output.name for output in self.model.graph.output]
        self.state = {}

    def __call__(self, **inputs):
        given = {name: np.asarray(x) for name, x in inputs.items()}
        outputs = dict(zip(self.names, self.run(self.state | given), strict=True))
        fed_back = [name for name in outputs if name.startswith("next_state/")]
        self.state = {name.removeprefix("next_"): outputs.pop(name) for name in fed_back}
        return list(outputs.values())


class Runtime(Reader):
    """onnxruntime, with its usual optimisations."""

    def __init__(self, path):
        super().__init__(path)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, 4
        self.session = onnxruntime.InferenceSession(path, options)

    def run(self, inputs):
        return self.session.run(None, inputs)


class Imported(Reader):
    """Gyre itself. The state is given in the first call too, so that one program serves all."""

    def __init__(self, path):
        super().__init__(path)
        states = [x for x in self.model.graph.initializer if x.name.startswith("state/")]
        self.defaults = {x.name: onnx.numpy_helper.to_array(x) for x in states}
        with gy.Context(threads=1):
            net = gy.import_onnx(path)
            varying = {
                name: [axis for axis, size in enumerate(port.shape) if size is None]
                for name, port in net.inputs.items()
            }
            self.net = gy.function(lambda **inputs: net(inputs), varying=varying)

    def run(self, inputs):
        outputs = self.net(**self.defaults | inputs)
        return [np.asarray(outputs[name]) for name in self.names]

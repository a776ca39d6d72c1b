"""Saving and loading NumPy arrays with the safetensors package, which has no checksum."""

from chore import Chore, Inputs, serve, sync
from safetensors.numpy import load_file, save_file

PATH = "plain.safetensors"


def save(i: Inputs) -> Chore:
    def chore() -> int:
        save_file({f"w{number}": weights for number, weights in enumerate(i.weights)}, PATH)
        sync(PATH)
        return len(i.weights)

    return chore


def load(i: Inputs) -> Chore:
    save(i)()
    return lambda: len(load_file(PATH))


if __name__ == "__main__":
    serve(save, load)

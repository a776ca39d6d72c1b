"""The real NVRTC and CUDA's headers, from the Python packages nvidia-cuda-nvrtc and -runtime."""

import ctypes
import re
from pathlib import Path

import nvidia

TOOLKIT = Path(nvidia.__path__[0], "cu13")
SOURCE = Path(__file__).resolve().parents[3] / "src"
LIBRARY = ctypes.CDLL(str(TOOLKIT / "lib/libnvrtc.so.13"))


def options(architecture):
    """The library's own, and one that has the assembler tell of registers."""
    listed = re.search(r"options\[\] = {(.*?)};", (SOURCE / "device/cubins.c").read_text(), re.DOTALL)
    own = [option for option in re.findall('"(.*?)"', listed[1]) if option != "-ftz=false"]
    return [f"-arch=sm_{architecture}", *own, "--ptxas-options=-v"]


def compile_kernel(text, architecture):
    """Gives whether it compiled, and the log."""
    program, size = ctypes.c_void_p(), ctypes.c_size_t()
    words = [option.encode() for option in options(architecture)]
    LIBRARY.nvrtcCreateProgram(ctypes.byref(program), text.encode(), b"gyre.cu", 0, None, None)
    status = LIBRARY.nvrtcCompileProgram(program, len(words), (ctypes.c_char_p * len(words))(*words))
    LIBRARY.nvrtcGetProgramLogSize(program, ctypes.byref(size))
    log = ctypes.create_string_buffer(size.value)
    LIBRARY.nvrtcGetProgramLog(program, log)
    LIBRARY.nvrtcDestroyProgram(ctypes.byref(program))
    return status == 0, log.value.decode()

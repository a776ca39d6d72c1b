"""TensorBoard's own loader reads the event files that Gyre writes."""

import html
import os
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator as RawEvents
from tensorboard.backend.event_processing.plugin_event_accumulator import EventAccumulator
from tensorboard.plugins.text.text_plugin import text_array_to_html
from tensorboard.util.tensor_util import make_ndarray


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    path = tmp_path_factory.mktemp("summaries")
    subprocess.run([Path(os.environ["GYRE_TOOLS"]) / "write_summaries", path], check=True)
    return path


def series(run, tag, plugin):
    events = EventAccumulator(str(run), size_guidance={"tensors": 0}).Reload()
    assert events.SummaryMetadata(tag).plugin_data.plugin_name == plugin
    return [(event.step, make_ndarray(event.tensor_proto)) for event in events.Tensors(tag)]


def histogram(folder, tag):
    return RawEvents(str(folder / "host")).Reload().Histograms(tag)[0].histogram_value


def test_scalars(folder):
    steps, values = zip(*series(folder / "host", "größe/x", "scalars"), strict=True)
    assert steps == (0, 300, 1 << 40)
    np.testing.assert_array_equal(values, [0.25, -7, np.nan])


def test_a_histogram_is_numpys(folder):
    x = np.arange(100.0) ** 2
    counts, edges = np.histogram(x, 30)
    h = histogram(folder, "squares")
    assert (h.min, h.max, h.num, h.sum, h.sum_squares) == (0, 9801, 100, x.sum(), (x**2).sum())
    [(_, buckets)] = series(folder / "host", "squares", "histograms")
    np.testing.assert_allclose(buckets, np.stack([edges[:-1], edges[1:], counts], 1), rtol=1e-6)


def test_histograms_at_the_edges(folder):
    same, wide, empty = (histogram(folder, tag) for tag in ["same", "wide", "empty"])
    assert (same.min, same.max, same.num, same.bucket) == (3, 3, 2, [2])
    assert np.flatnonzero(wide.bucket).tolist() == [0, 15, 29]
    assert np.isfinite(wide.bucket_limit).all() and (np.diff(wide.bucket_limit) > 0).all()
    assert (empty.num, empty.bucket) == (0, [0])


def test_text_is_shown_as_it_is(folder):
    pages = [text_array_to_html(x, True) for _, x in series(folder / "host", "text", "text")]
    shown = [re.fullmatch(r"<pre><code>([^<]*)\n</code></pre>", page) for page in pages[:2]]
    assert html.unescape(shown[0][1]) == "# *é* <b>\n\n![a](b.png)\n```\ufffd"
    assert shown[1][1] == "x" + "\n" * 3998 + "x"
    assert pages[2] == ""


def test_a_resumed_run_replaces_what_followed_its_checkpoint(folder):
    losses = [(step, float(x)) for step, x in series(folder / "run", "loss", "scalars")]
    assert losses == [(2, 1), (4, 3), (6, 5), (8, 107), (10, 109)]
    ranges = series(folder / "run", "range", "histograms")
    assert [(step, x[:, 2].sum()) for step, x in ranges] == [(0, 0), (4, 4), (8, 8)]
    assert [step for step, _ in series(folder / "run", "sample", "text")] == [0, 4, 8]
    assert load_file(folder / "run" / "ckpt-10.safetensors")["global_step"] == 10

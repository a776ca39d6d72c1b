"""Running the command, and making small files for it."""

import csv
import io
import json
import math
import os
import random
import subprocess
from datetime import date, timedelta

GYRE = os.environ["GYRE_COMMAND"]
SMALL = ["--size", 8, "--threads", 1]


def command(*words):
    return [GYRE, *map(str, words)]


def gyre(*words, status=0, **options):
    done = subprocess.run(command(*words), capture_output=True, encoding="utf-8", **options)
    assert done.returncode == status, done.stderr
    return done


def results(*words):
    return json.loads(gyre(*words, "--json").stdout)


def refusal(*words, status=1):
    done = gyre(*words, status=status)
    assert done.stdout == ""
    return done.stderr


def predictions(*words):
    return list(csv.DictReader(io.StringIO(gyre("predict", *words).stdout)))


def description(folder):
    return json.loads((folder / "model.json").read_text("utf-8"))


def as_csv(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, lineterminator="\n", **dialect).writerows(rows)
    return text.getvalue()


def save(path, content):
    """Takes rows, text or bytes."""
    content = as_csv(content) if isinstance(content, list) else content
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def messages(count=90, seed=0):
    """Each has one word that gives its topic away."""
    topics = {"food": ["café", "soup", "bread"], "pets": ["dog", "cat"], "cars": ["tyre", "brake"]}
    pick = random.Random(seed)
    rows = [["Message text", "topic"]]
    for i in range(count):
        topic = list(topics)[i % 3]
        words = pick.choices(
            ["my", "the", "well,", "is", '"so"', "here;", "again"], k=pick.randint(1, 12)
        )
        words.insert(pick.randint(0, len(words)), pick.choice(topics[topic]))
        rows.append([" ".join(words), topic])
    return rows


def sales(count=120):
    """Daily from 1 January 2024: a weekly wave on a trend, and a second column."""
    noise = random.Random(0)
    rows = [["date", "sales", "heat"]]
    for i in range(count):
        level = 1200 + 2 * i + 300 * math.sin(2 * math.pi * i / 7) + noise.gauss(0, 5)
        rows.append([date(2024, 1, 1) + timedelta(i), round(level, 2), round(noise.gauss(0, 4), 1)])
    return rows


def sentences(count=300):
    pick = random.Random(0)
    return "".join(
        f"{pick.choice(['the cat', 'a naïve dog', '猫'])} {pick.choice(['sat', 'ran 🐾'])}.\n"
        for _ in range(count)
    )


def classify(path, out, *flags):
    return [
        "train",
        "classify",
        path,
        "--text",
        "message text",
        "--label",
        "topic",
        "--out",
        out,
        *SMALL,
        *flags,
    ]


def forecast(path, out, *flags):
    return [
        "train",
        "forecast",
        path,
        "--target",
        "sales",
        "--horizon",
        3,
        "--out",
        out,
        *SMALL,
        *flags,
    ]


def recurrent(path, out, *flags):
    return forecast(path, out, "--cell", "lstm", *flags)


def language(path, out, *flags):
    return ["train", "text", path, "--out", out, "--window", 16, "--batch", 4, *SMALL, *flags]


def trained(train, folder, content):
    """The fingerprint of the data, and what came of it."""
    folder.mkdir(exist_ok=True)
    outcome = results(*train(save(folder / "data", content), folder / "model", "--steps", 1))
    return description(folder / "model")["data"]["fingerprint"], outcome


def fingerprint(train, folder, content, *flags):
    """That of the data, as a run with more flags reads it."""
    folder.mkdir(exist_ok=True)
    gyre(*train(save(folder / "data", content), folder / "model", "--steps", 1, *flags))
    return description(folder / "model")["data"]["fingerprint"]


def respelled(rows, column, spell):
    return [rows[0], *([*row[:column], spell(row[column]), *row[column + 1 :]] for row in rows[1:])]


def with_cell(rows, line, column, value):
    rows[line - 1][column] = value
    return rows

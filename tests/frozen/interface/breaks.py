"""Finds what has changed since a release, and whether the changelog tells users about it."""

import re


def breaks(released, now):
    """For each thing that a program of the release can no longer rely on, what became of it."""
    found = {}
    for thing, facts in released.items():
        owner = thing.rpartition(".")[0]
        if thing not in now:
            if not owner or owner in now:  # what went with its owner need not be named too
                found[thing] = "is gone"
        elif lost := [x for x in facts if x not in now[thing] and x != "required"]:
            found[thing] = f"has lost: {'; '.join(lost)}"
    for thing, facts in now.items():
        is_newly_required = "required" in facts and "required" not in released.get(thing, [])
        if is_newly_required and "callable" in released.get(thing.rpartition(".")[0], []):
            found[thing] = "is now required"
    return found


def unreleased_entries(changelog):
    """For each bullet under "Unreleased", the names that it has in backticks."""
    section = changelog.partition("\n## Unreleased\n")[2].partition("\n## ")[0]
    bullets = re.findall(r"^- .*(?:\n  .*)*", section, re.MULTILINE)
    quoted = (" ".join(re.findall(r"`([^`]*)`", bullet)) for bullet in bullets)
    return [set(re.findall(r"--[\w-]+|\w+", words)) for words in quoted]


def names_of(thing):
    """A flag is known by itself. A parameter, a field or a member needs its owner's name too."""
    return set(re.findall(r"--[\w-]+", thing) or re.findall(r"\w+", thing)[-2:])


def unannounced(released, now, changelog):
    entries = unreleased_entries(changelog)
    return [
        f"{thing} {change}"
        for thing, change in breaks(released, now).items()
        if not any(names_of(thing) <= entry for entry in entries)
    ]

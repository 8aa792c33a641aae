"""Makes seeded random changes to the current folder, and prints all that it can see of them."""

import os
import random
import shutil
import sys

NAMES = "abc"


def write(path, mode):
    with open(path, mode) as file:
        file.write(str(random.randrange(10)))


def read(path):
    with open(path) as file:
        return file.read()


def tree(folder):
    entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
    return {
        entry.name: os.readlink(entry)
        if entry.is_symlink()
        else tree(entry)
        if entry.is_dir()
        else read(entry)
        for entry in entries
    }


def some_path():
    names = random.choices(NAMES, k=random.choice([1, 2, 2, 3]))
    return "/".join([*names, "..", "a"] if random.random() < 0.05 else names)


def fill():
    for folder in ("a/a", "a/b", "b/a"):
        os.makedirs(folder)
    for path in ("c", "a/c", "a/a/a", "a/a/b", "a/b/c", "b/b", "b/a/c"):
        write(path, "w")
    os.symlink("../a/a", "b/c")
    os.symlink("a", "a/a/c")


def copy(source, target):
    if not os.path.realpath(target).startswith(os.path.realpath(source)):
        shutil.copytree(source, target, symlinks=True)


CHANGES = {
    "write": lambda one, _: write(one, "w"),
    "append": lambda one, _: write(one, "a"),
    "new": lambda one, _: write(one, "x"),
    "update": lambda one, _: write(one, "r+"),
    "read": lambda one, _: read(one),
    "truncate": lambda one, _: os.truncate(one, 0),
    "mkdir": lambda one, _: os.mkdir(one),
    "makedirs": lambda one, _: os.makedirs(one + "/"),
    "unlink": lambda one, _: os.unlink(one),
    "rmdir": lambda one, _: os.rmdir(one),
    "rmtree": lambda one, _: shutil.rmtree(one),
    "rename": os.rename,
    "link": os.link,
    "symlink": lambda one, _: os.symlink(random.choice(["a", "b/a", "c"]), one),
    "copytree": copy,
    "list": lambda one, _: sorted(os.listdir(one)),
    "exists": lambda one, _: (os.path.exists(one), os.path.lexists(one), os.path.isdir(one)),
}


def change(seed):
    random.seed(seed)
    for _ in range(300):
        name, paths = random.choice(list(CHANGES)), (some_path(), some_path())
        try:
            result = CHANGES[name](*paths)
        except OSError as error:
            result = "failed" if name in ("rename", "link") else error.errno  # Two faults come in any order.
        print(name, paths, result, tree("."))


if __name__ == "__main__":
    random.seed(0)
    fill() if sys.argv[1] == "--fill" else change(sys.argv[1])

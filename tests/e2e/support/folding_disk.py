"""Shows the folder argv[1] at argv[2] as APFS would: names are kept as they were given, and
compared without regard to case or Unicode normalisation."""

import os
import sys
import unicodedata

from fusepy import FUSE, Operations

STORE, MOUNT = sys.argv[1:]
FIELDS = "st_mode st_ino st_nlink st_uid st_gid st_size".split()


def fold(name):
    return unicodedata.normalize("NFD", name).casefold()


def real(path):
    if os.path.lexists(STORE + path):
        return STORE + path
    folder, name = os.path.split(path)
    folder = real(folder)
    found = (other for other in os.listdir(folder) if fold(other) == fold(name))
    return os.path.join(folder, next(found, name))


def on_path(call):
    return lambda self, path, *args: call(real(path), *args)


class Disk(Operations):
    use_ns = True
    chmod, mkdir, open = on_path(os.chmod), on_path(os.mkdir), on_path(os.open)
    readlink, rmdir, unlink = on_path(os.readlink), on_path(os.rmdir), on_path(os.unlink)

    def getattr(self, path, fh=None):
        stat = os.fstat(fh) if fh else os.lstat(real(path))
        times = {f"st_{it}time": getattr(stat, f"st_{it}time_ns") for it in "amc"}
        return {field: getattr(stat, field) for field in FIELDS} | times

    def readdir(self, path, fh):
        return [".", "..", *os.listdir(real(path))]

    def statfs(self, path):
        stat = os.statvfs(STORE)
        return {field: getattr(stat, field) for field in dir(stat) if field.startswith("f_")}

    def create(self, path, mode, fi=None):
        return os.open(real(path), os.O_RDWR | os.O_CREAT, mode)

    def read(self, path, size, offset, fh):
        return os.pread(fh, size, offset)

    def write(self, path, data, offset, fh):
        return os.pwrite(fh, data, offset)

    def truncate(self, path, length, fh=None):
        os.truncate(fh or real(path), length)

    def release(self, path, fh):
        os.close(fh)

    def utimens(self, path, times=None):
        os.utime(real(path), follow_symlinks=False, **({"ns": times} if times else {}))

    def symlink(self, path, target):
        os.symlink(target, real(path))

    def link(self, path, target):
        os.link(real(target), real(path))

    def rename(self, old, new):
        old, taken = real(old), real(new)
        os.rename(old, taken)
        os.rename(taken, os.path.join(os.path.dirname(taken), os.path.basename(new)))


# The kernel would go on caching one name of a file after a change through another.
UNCACHED = {"entry_timeout": 0, "attr_timeout": 0, "negative_timeout": 0}
FUSE(Disk(), MOUNT, nothreads=True, use_ino=True, **UNCACHED)

"""Files that other users of the machine may not read, since they hold password hashes, keys or connection settings.

What root makes here belongs to the owner of its folder, so that a command under `sudo` locks no service out.
"""

import ctypes
import os
import re
import shutil
import sys
from contextlib import suppress
from pathlib import Path

# In Windows' security descriptor language: everyone, users, authenticated users, interactive users, guests, anonymous,
# and domain users and guests.
_BROAD_GROUPS = ("WD", "BU", "AU", "IU", "BG", "AN", "DU", "DG")


def create_private(path: Path) -> None:
    """Create an empty file that only its owner may read or write. An existing file keeps its contents.

    On Windows, accounts that its folder admits by name keep their rights too, as a service's own account must.
    """
    if create_file(path, 0o600) and sys.platform == "win32":
        permissions = windows_permissions(path)
        if "(" in permissions:  # a FAT disk, such as a memory stick, keeps none
            _set_permissions(path, without_broad_groups(permissions))


def create_file(path: Path, mode: int = 0o666) -> bool:
    """Create an empty file unless it exists, and `hand_over` a new one. Returns whether it is new."""
    if new := not path.exists():
        path.touch(mode)
        hand_over(path)
    return new


def make_folder(path: Path, mode: int = 0o777, like: Path | None = None) -> None:
    """Make a folder unless it exists, and `hand_over` a new one."""
    with suppress(FileExistsError):
        path.mkdir(mode)
        hand_over(path, like)


def hand_over(path: Path, like: Path | None = None) -> None:
    """As root, give a new file or folder to the owner of `like`, or else to that of the folder which holds it."""
    if sys.platform != "win32" and os.geteuid() == 0:
        folder = os.open(path.parent, os.O_RDONLY)  # held, since its owner could swap it for a link meanwhile
        try:
            owner = like.stat() if like else os.fstat(folder)
            with suppress(PermissionError):  # a FAT disk or a network share may have no owners to change
                os.chown(path.name, owner.st_uid, owner.st_gid, dir_fd=folder, follow_symlinks=False)
        finally:
            os.close(folder)


def copy_permissions(source: Path, target: Path) -> None:
    """Let those use `target` who may use `source`, and no others."""
    if sys.platform != "win32":
        shutil.copymode(source, target)
    elif "(" in (permissions := windows_permissions(source)):
        _set_permissions(target, permissions)


def without_broad_groups(descriptor: str) -> str:
    """Return an access list for the owner and the others in a descriptor, but for groups such as all users.

    Both are in Windows' security descriptor language. The list is protected from inheriting the folder's entries.
    """
    owner, _, access_list = descriptor.removeprefix("O:").partition("D:")
    kept = [
        f"({kind};;{rights};;;{trustee})"
        for kind, rights, trustee in re.findall(r"\(([AD]);\w*;(\w*);;;([\w-]+)\)", access_list)
        if kind == "D" or trustee not in _BROAD_GROUPS
    ]
    return f"D:P{''.join(kept)}(A;;FA;;;{owner})"


if sys.platform == "win32":
    _OWNER, _ACCESS_LIST, _REVISION = 1, 4, 1  # OWNER_ and DACL_SECURITY_INFORMATION, and SDDL_REVISION_1
    _LARGEST_DESCRIPTOR = 2**17  # bytes; an access list has at most 64 KB
    _advapi32, _kernel32 = ctypes.WinDLL("advapi32", use_last_error=True), ctypes.WinDLL("kernel32")

    def windows_permissions(path: Path) -> str:
        """Return a file's owner and access list, in Windows' security descriptor language."""
        parts, descriptor = _OWNER | _ACCESS_LIST, ctypes.create_string_buffer(_LARGEST_DESCRIPTOR)
        size, text = ctypes.c_ulong(), ctypes.c_wchar_p()
        _check(_advapi32.GetFileSecurityW(str(path), parts, descriptor, len(descriptor), ctypes.byref(size)))
        to_text = _advapi32.ConvertSecurityDescriptorToStringSecurityDescriptorW
        _check(to_text(descriptor, _REVISION, parts, ctypes.byref(text), None))
        try:
            return text.value or ""
        finally:
            _kernel32.LocalFree(text)

    def _set_permissions(path: Path, access_list: str) -> None:
        descriptor, from_text = ctypes.c_void_p(), _advapi32.ConvertStringSecurityDescriptorToSecurityDescriptorW
        _check(from_text(access_list, _REVISION, ctypes.byref(descriptor), None))
        try:
            _check(_advapi32.SetFileSecurityW(str(path), _ACCESS_LIST, descriptor))
        finally:
            _kernel32.LocalFree(descriptor)

    def _check(succeeded: int) -> None:
        if not succeeded:
            raise ctypes.WinError(ctypes.get_last_error())

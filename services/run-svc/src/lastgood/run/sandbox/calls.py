"""The system calls that a step may make, enforced by seccomp. Any other fails with EPERM.

Landlock guards the contents of files. This takes away the rest: sockets, new processes, signals to others,
links, a file's mode and times, and the kinds of memory that RLIMIT_DATA doesn't count.
"""

import errno
import fcntl
import mmap
import os
import termios
from collections.abc import Iterator
from typing import Any

_ALWAYS = """
    read readv pread64 preadv preadv2 write writev pwrite64 pwritev pwritev2 lseek close dup dup2 dup3
    stat lstat fstat newfstatat statx statfs fstatfs access faccessat faccessat2 readlink readlinkat
    getdents getdents64 getcwd chdir fchdir mkdir mkdirat rmdir unlink unlinkat rename renameat renameat2
    ftruncate fsync fdatasync fadvise64 flock sendfile copy_file_range
    brk munmap mremap mprotect msync mincore membarrier
    futex set_robust_list rseq set_tid_address sched_yield sched_getaffinity getcpu exit exit_group
    rt_sigaction rt_sigprocmask rt_sigreturn rt_sigtimedwait rt_sigsuspend sigaltstack restart_syscall
    pause alarm setitimer getitimer nanosleep clock_nanosleep clock_gettime clock_getres gettimeofday time
    poll ppoll select pselect6 epoll_create1 epoll_ctl epoll_wait epoll_pwait epoll_pwait2 eventfd2 pipe pipe2
    getpid getppid gettid getuid geteuid getgid getegid getrandom getrlimit getrusage times uname sysinfo
"""

_CLONE_THREAD = 0x10000
_MAP_GROWSDOWN, _MAP_HUGETLB = 0x100, 0x40000
_PR_SET_NAME, _PR_GET_NAME = 15, 16
_FIRST_PRIVILEGED_ADVICE = 100


def restrict() -> None:
    import pyseccomp as seccomp

    rules = seccomp.SyscallFilter(seccomp.ERRNO(errno.EPERM))
    for name, *conditions in (*((name,) for name in _ALWAYS.split()), *_with_conditions(seccomp)):
        # An older libseccomp doesn't know the newest calls, which then stay forbidden.
        if seccomp.resolve_syscall(seccomp.Arch.NATIVE, name) != -1:
            rules.add_rule(seccomp.ALLOW, name, *conditions)
    # Its flags are out of a filter's sight. On ENOSYS the C library uses clone instead.
    rules.add_rule(seccomp.ERRNO(errno.ENOSYS), "clone3")
    rules.load()


def _with_conditions(seccomp: Any) -> Iterator[tuple[Any, ...]]:
    def equal(position: int, value: int) -> Any:
        return seccomp.Arg(position, seccomp.EQ, value)

    def masked(position: int, mask: int, value: int) -> Any:
        return seccomp.Arg(position, seccomp.MASKED_EQ, mask, value)

    yield "clone", masked(0, _CLONE_THREAD, _CLONE_THREAD)
    yield "kill", equal(0, os.getpid())
    yield "tgkill", equal(0, os.getpid())
    yield "prlimit64", equal(0, 0), equal(2, 0)
    yield "madvise", seccomp.Arg(2, seccomp.LT, _FIRST_PRIVILEGED_ADVICE)
    yield "mmap", masked(3, mmap.MAP_SHARED | _MAP_GROWSDOWN | _MAP_HUGETLB, 0)
    yield "mmap", masked(2, mmap.PROT_WRITE, 0), masked(3, mmap.MAP_ANONYMOUS, 0)
    # Before Linux 6.2, Landlock lets a file that is opened for reading be truncated.
    for name, flags in (("open", 1), ("openat", 2)):
        yield name, masked(flags, os.O_TRUNC, 0)
        yield from ((name, masked(flags, os.O_ACCMODE, mode)) for mode in (os.O_WRONLY, os.O_RDWR))
    yield from (("prctl", equal(0, option)) for option in (_PR_SET_NAME, _PR_GET_NAME))
    yield from (("ioctl", equal(1, each)) for each in (termios.FIONBIO, termios.FIOCLEX, termios.TCGETS))
    commands = (fcntl.F_GETFD, fcntl.F_SETFD, fcntl.F_GETFL, fcntl.F_SETFL, fcntl.F_DUPFD_CLOEXEC)
    yield from (("fcntl", equal(1, command)) for command in commands)

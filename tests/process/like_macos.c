/* Preloaded, this makes Linux behave as the source of the macOS kernel (xnu-11417) says that it does. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <glob.h>
#include <limits.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#define REAL(function) ((__typeof__(&function))dlsym(RTLD_NEXT, #function))

static int holders_of(int socket_fd) {
    struct stat wanted;
    char name[64], target[64];
    glob_t links;
    int holders = 0;
    fstat(socket_fd, &wanted);
    int length = sprintf(name, "socket:[%lu]", (unsigned long)wanted.st_ino);
    glob("/proc/[0-9]*/fd/*", GLOB_NOSORT, NULL, &links);
    for (size_t i = 0; i < links.gl_pathc; i++)
        holders += readlink(links.gl_pathv[i], target, sizeof target) == length && !memcmp(target, name, length);
    globfree(&links);
    return holders;
}

/* uipc_usrreq.c, unp_gc: a socket that only an unread message refers to is flushed, and can receive no more.
   Here the receiver is always slow, and the collector always runs meanwhile. */
ssize_t recvmsg(int fd, struct msghdr *message, int flags) {
    ssize_t received = REAL(recvmsg)(fd, message, flags);
    struct cmsghdr *control = received > 0 ? CMSG_FIRSTHDR(message) : NULL;
    if (control && control->cmsg_type == SCM_RIGHTS) {
        int passed = *(int *)CMSG_DATA(control);
        char lost[4096];
        usleep(50000);
        if (holders_of(passed) == 1 && shutdown(passed, SHUT_RD) == 0)
            while (recv(passed, lost, sizeof lost, MSG_DONTWAIT) > 0) continue;
    }
    return received;
}

/* resource.h: after `ulimit -n unlimited` the limit is RLIM_INFINITY, 2^63 - 1, which sysconf passes on. */
long sysconf(int name) {
    if (name == _SC_OPEN_MAX) return LONG_MAX;
    return REAL(sysconf)(name);
}

/* kern_sysctl.c, sysctl_procargsx: the environment of a restricted program is left out. Here `sleep` is one. */
ssize_t read(int fd, void *buffer, size_t size) {
    char link[32], path[PATH_MAX] = "", program[16] = "";
    sprintf(link, "/proc/self/fd/%d", fd);
    if (readlink(link, path, sizeof path - 1) > 0 && fnmatch("/proc/*/environ", path, FNM_PATHNAME) == 0) {
        strcpy(strrchr(path, '/'), "/comm");
        int comm = open(path, O_RDONLY);
        REAL(read)(comm, program, sizeof program - 1);
        close(comm);
    }
    return strcmp(program, "sleep\n") ? REAL(read)(fd, buffer, size) : 0;
}

/* kern_exec.c, posix_spawn: file actions come before POSIX_SPAWN_SETSID, so none acquires a controlling terminal. */
int posix_spawn_file_actions_addopen(posix_spawn_file_actions_t *all, int fd, const char *path, int flags, mode_t mode) {
    return REAL(posix_spawn_file_actions_addopen)(all, fd, path, flags | O_NOCTTY, mode);
}

/* There is no /proc through which to reach a folder. psutil and this model need the rest of it. */
static int is_missing(const char *path) {
    if (fnmatch("/proc/self/fd/?*", path, 0)) return 0;
    errno = ENOENT;
    return 1;
}

int stat64(const char *path, struct stat64 *status) {
    return is_missing(path) ? -1 : REAL(stat64)(path, status);
}

int __xstat64(int version, const char *path, struct stat64 *status) { /* Its name before glibc 2.33. */
    return is_missing(path) ? -1 : REAL(__xstat64)(version, path, status);
}

int bind(int fd, __CONST_SOCKADDR_ARG address, socklen_t length) {
    return is_missing(address.__sockaddr_un__->sun_path) ? -1 : REAL(bind)(fd, address, length);
}

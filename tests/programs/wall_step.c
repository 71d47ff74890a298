// Preloaded, it sets the wall clock back by an hour, one second after it was first read.
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

int clock_gettime(clockid_t clock, struct timespec *time) {
    static double first;
    int status = syscall(SYS_clock_gettime, clock, time);
    if (clock != CLOCK_REALTIME) return status;
    double now = time->tv_sec + time->tv_nsec / 1e9;
    if (!first) first = now;
    if (now > first + 1) time->tv_sec -= 3600;
    return status;
}

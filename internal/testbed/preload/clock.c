// Preloaded into a server, this moves its wall clock by the nanoseconds in the file
// $QUORATE_CLOCK_FILE. It neither allocates nor looks a symbol up, since the server's
// allocator reads the clock while it starts.
#include <fcntl.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>

static const int64_t second = 1000000000;

static int64_t offset(void) {
	int64_t nanos;
	int file = open(getenv("QUORATE_CLOCK_FILE"), O_RDONLY | O_CLOEXEC);
	if (read(file, &nanos, sizeof nanos) != sizeof nanos) abort();
	close(file);
	return nanos;
}

int clock_gettime(clockid_t clock, struct timespec *now) {
	if (syscall(SYS_clock_gettime, clock, now) != 0) return -1;
	if (clock == CLOCK_REALTIME || clock == CLOCK_REALTIME_COARSE) {
		int64_t nanos = now->tv_sec * second + now->tv_nsec + offset();
		*now = (struct timespec){nanos / second, nanos % second};
	}
	return 0;
}

static struct timespec wall(void) {
	struct timespec now;
	clock_gettime(CLOCK_REALTIME, &now);
	return now;
}

int gettimeofday(struct timeval *now, void *zone) {
	if (zone) syscall(SYS_gettimeofday, NULL, zone);
	struct timespec exact = wall();
	*now = (struct timeval){exact.tv_sec, exact.tv_nsec / 1000};
	return 0;
}

time_t time(time_t *now) {
	time_t seconds = wall().tv_sec;
	if (now) *now = seconds;
	return seconds;
}

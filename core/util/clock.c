#include "core/util/clock.h"

#include <glib.h>
#include <time.h>

static int64_t read_clock(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return now.tv_sec * CK_SECOND + now.tv_nsec;
}

int64_t ck_clock_wall(void)
{
	return read_clock(CLOCK_REALTIME);
}

int64_t ck_clock_steady(void)
{
	return read_clock(CLOCK_BOOTTIME);
}

void ck_clock_sleep(int64_t duration)
{
	g_usleep(MAX(duration, 0) / 1000);
}

bool ck_clock_wait(pthread_cond_t *condition, pthread_mutex_t *mutex, int64_t duration)
{
	int64_t end = ck_clock_wall() + MAX(duration, 0);
	struct timespec deadline = {.tv_sec = end / CK_SECOND, .tv_nsec = end % CK_SECOND};

	return pthread_cond_timedwait(condition, mutex, &deadline) == 0;
}

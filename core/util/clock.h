/* Time, in nanoseconds. Core reads it only here, so that a simulation can link its own. */
#pragma once
#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

#define CK_MILLISECOND INT64_C(1000000)
#define CK_SECOND (1000 * CK_MILLISECOND)
#define CK_MINUTE (60 * CK_SECOND)
#define CK_HOUR (60 * CK_MINUTE)
#define CK_DAY (24 * CK_HOUR)

/* Since 1970. */
int64_t ck_clock_wall(void);
/* Never goes back, and runs on while the host is suspended. */
int64_t ck_clock_steady(void);
void ck_clock_sleep(int64_t duration);
/* Waits on a condition for at most `duration`. False if the time ran out. */
bool ck_clock_wait(pthread_cond_t *condition, pthread_mutex_t *mutex, int64_t duration);

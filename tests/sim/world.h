/*
 * Time, chance and threads that follow from one seed. It takes the place of the core's clock and
 * random bytes, and the linker sends pthread calls here too: every thread is a coroutine of the one
 * real thread, and the clock jumps to whichever is due next. A deadlock fails the test.
 */
#pragma once
#include "core/util/clock.h"
#include "core/util/error.h"

/* Starts the clock again. No other thread may be left. */
void world_reset(uint64_t seed);
/* From now on, one lock in so many follows a short sleep; 0 is none. Returns the old rate. */
unsigned world_preempt(unsigned one_in);
/* Puts the wall clock of this thread, and of those that it starts, off by so much. */
void world_skew(int64_t skew);

pthread_t world_spawn(void *(*run)(void *), void *context);
/* Waits until every other thread has ended. */
void world_join_all(void);

uint64_t world_below(uint64_t limit);
/* Never, for 0. */
bool world_one_in(uint64_t count);

/* With SIM_TRACE set, prints a line of the story. */
void world_trace(const char *format, ...) G_GNUC_PRINTF(1, 2);
/* Aborts, naming the seed. */
_Noreturn void world_fail(const char *format, ...) G_GNUC_PRINTF(1, 2);

#include "tests/sim/world.h"

#include "core/util/io.h"
#include "core/util/random.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <ucontext.h>

#define FIBERS_MAX 1024
#define STACK_SIZE CK_MIB
#define NEVER INT64_MAX
#define START CK_SECOND
#define EPOCH (20000 * CK_DAY)
#define WAKE_DELAY_MAX 50000

struct fiber {
	ucontext_t context;
	void *stack;
	void *(*run)(void *); /* NULL once it has ended */
	void *argument;
	pthread_t name;
	int64_t wake_at, skew;
	const void *awaited;
};

/* The first fiber is the real thread. Those up to `count` may be in use. */
static struct fiber fibers[FIBERS_MAX], *current = fibers;
static size_t count = 1, lock_waiters;
static pthread_t last_name;
static uint64_t seed, state;
static int64_t now = START;
static unsigned preemption;
static bool tracing;

void world_reset(uint64_t new_seed)
{
	for (size_t i = 1; i < count; i++)
		g_assert_null(fibers[i].run);
	count = 1;
	last_name = 0;
	seed = new_seed;
	state = seed * UINT64_C(0xd1342543de82ef95);
	now = START;
	preemption = 0;
	current->skew = 0;
	tracing = g_getenv("SIM_TRACE");
}

void world_trace(const char *format, ...)
{
	if (!tracing)
		return;

	va_list arguments;
	va_start(arguments, format);
	g_autofree char *line = g_strdup_vprintf(format, arguments);
	va_end(arguments);
	g_printerr("%12.4f [%lu] %s\n", (double)now / CK_SECOND, current->name, line);
}

void world_fail(const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	g_autofree char *line = g_strdup_vprintf(format, arguments);
	va_end(arguments);
	g_printerr("seed %" PRIu64 ": %s\n", seed, line);
	abort();
}

/* SplitMix64. */
static uint64_t draw(void)
{
	uint64_t value = state += UINT64_C(0x9e3779b97f4a7c15);

	value = (value ^ value >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
	value = (value ^ value >> 27) * UINT64_C(0x94d049bb133111eb);
	return value ^ value >> 31;
}

uint64_t world_below(uint64_t limit)
{
	return draw() % limit;
}

bool world_one_in(uint64_t chances)
{
	return chances && !world_below(chances);
}

void ck_random_fill(void *bytes, size_t size)
{
	for (size_t done = 0; done < size; done += sizeof(uint64_t))
		memcpy((char *)bytes + done, &(uint64_t){draw()},
		       MIN(sizeof(uint64_t), size - done));
}

/* Runs others until `wake_at`, or until `awaited` is woken. False if the time ran out. */
static bool suspend(const void *awaited, int64_t wake_at)
{
	struct fiber *self = current, *next = fibers;

	self->awaited = awaited;
	self->wake_at = wake_at;
	for (size_t i = 1; i < count; i++)
		if (fibers[i].wake_at < next->wake_at)
			next = &fibers[i];
	if (next->wake_at == NEVER)
		world_fail("every thread waits for another");
	now = MAX(now, next->wake_at);
	current = next;
	if (next != self)
		swapcontext(&self->context, &next->context);
	return !g_steal_pointer(&self->awaited);
}

static int64_t soon(void)
{
	return now + (int64_t)world_below(WAKE_DELAY_MAX);
}

static void wake(const void *awaited, size_t most)
{
	for (size_t i = 0; i < count && most; i++) {
		if (fibers[i].awaited != awaited)
			continue;
		fibers[i].awaited = NULL;
		fibers[i].wake_at = soon();
		most--;
	}
}

static void serve(void)
{
	for (;;) {
		current->run(current->argument);
		current->run = NULL;
		wake(current, SIZE_MAX);
		suspend(NULL, NEVER);
	}
}

static void prepare(struct fiber *fiber)
{
	getcontext(&fiber->context);
	fiber->stack = g_malloc(STACK_SIZE);
	fiber->context.uc_stack = (stack_t){.ss_sp = fiber->stack, .ss_size = STACK_SIZE};
	makecontext(&fiber->context, serve, 0);
}

pthread_t world_spawn(void *(*run)(void *), void *context)
{
	size_t number = 1;

	while (number < count && fibers[number].run)
		number++;
	g_assert_cmpuint(number, <, FIBERS_MAX);
	count = MAX(count, number + 1);

	struct fiber *fiber = &fibers[number];
	if (!fiber->stack)
		prepare(fiber);
	fiber->run = run;
	fiber->argument = context;
	fiber->skew = current->skew;
	fiber->wake_at = soon();
	return fiber->name = ++last_name;
}

void world_join_all(void)
{
	for (size_t i = 1; i < count; i++) {
		if (fibers[i].run) {
			suspend(&fibers[i], NEVER);
			i = 0;
		}
	}
}

void world_skew(int64_t skew)
{
	current->skew = skew;
}

unsigned world_preempt(unsigned one_in)
{
	unsigned before = preemption;

	preemption = one_in;
	return before;
}

int64_t ck_clock_steady(void)
{
	return ++now;
}

int64_t ck_clock_wall(void)
{
	return EPOCH + ck_clock_steady() + current->skew;
}

void ck_clock_sleep(int64_t duration)
{
	suspend(NULL, now + MAX(duration, 0));
}

static bool await_signal(pthread_cond_t *condition, pthread_mutex_t *mutex, int64_t deadline)
{
	pthread_mutex_unlock(mutex);
	bool signalled = suspend(condition, deadline);
	pthread_mutex_lock(mutex);
	return signalled;
}

bool ck_clock_wait(pthread_cond_t *condition, pthread_mutex_t *mutex, int64_t duration)
{
	return await_signal(condition, mutex, now + MAX(duration, 0));
}

static void maybe_preempt(void)
{
	if (world_one_in(preemption))
		ck_clock_sleep((int64_t)world_below(20 * CK_MILLISECOND));
}

static void await_unlock(const void *lock)
{
	lock_waiters++;
	suspend(lock, NEVER);
	lock_waiters--;
}

static int after_unlock(const void *lock, int result)
{
	if (lock_waiters)
		wake(lock, SIZE_MAX);
	return result;
}

/* The linker's --wrap chooses these names. */
/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
#define WRAP(name, ...)                                                                            \
	int __real_pthread_##name(__VA_ARGS__);                                                    \
	int __wrap_pthread_##name(__VA_ARGS__);                                                    \
	int __wrap_pthread_##name(__VA_ARGS__)

WRAP(create, pthread_t *thread, const pthread_attr_t *attributes, void *(*run)(void *),
     void *context)
{
	*thread = world_spawn(run, context);
	return 0;
}

WRAP(join, pthread_t thread, void **result)
{
	for (size_t i = 1; i < count; i++)
		if (fibers[i].run && fibers[i].name == thread)
			suspend(&fibers[i], NEVER);
	return 0;
}

WRAP(mutex_lock, pthread_mutex_t *mutex)
{
	for (maybe_preempt(); pthread_mutex_trylock(mutex);)
		await_unlock(mutex);
	return 0;
}

WRAP(mutex_unlock, pthread_mutex_t *mutex)
{
	return after_unlock(mutex, __real_pthread_mutex_unlock(mutex));
}

WRAP(rwlock_rdlock, pthread_rwlock_t *lock)
{
	for (maybe_preempt(); pthread_rwlock_tryrdlock(lock);)
		await_unlock(lock);
	return 0;
}

WRAP(rwlock_wrlock, pthread_rwlock_t *lock)
{
	for (maybe_preempt(); pthread_rwlock_trywrlock(lock);)
		await_unlock(lock);
	return 0;
}

WRAP(rwlock_unlock, pthread_rwlock_t *lock)
{
	return after_unlock(lock, __real_pthread_rwlock_unlock(lock));
}

WRAP(cond_wait, pthread_cond_t *condition, pthread_mutex_t *mutex)
{
	await_signal(condition, mutex, NEVER);
	return 0;
}

WRAP(cond_signal, pthread_cond_t *condition)
{
	wake(condition, 1);
	return 0;
}

WRAP(cond_broadcast, pthread_cond_t *condition)
{
	wake(condition, SIZE_MAX);
	return 0;
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

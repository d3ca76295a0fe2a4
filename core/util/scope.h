/* Resources that the end of a scope releases. */
#pragma once
#include <errno.h>
#include <glib.h>
#include <pthread.h>
#include <unistd.h>

static inline void ck_close_fd(int *fd)
{
	int saved = errno;

	if (*fd >= 0)
		close(*fd);
	*fd = -1;
	errno = saved;
}

static inline void ck_unlock_mutex(pthread_mutex_t **mutex)
{
	pthread_mutex_unlock(*mutex);
}

static inline void ck_unlock_rwlock(pthread_rwlock_t **lock)
{
	pthread_rwlock_unlock(*lock);
}

#define CK_AUTO_FD __attribute__((cleanup(ck_close_fd)))

#define CK_GUARD(type, acquire, release, lock)                                                     \
	type *G_PASTE(guard_, __LINE__) __attribute__((cleanup(release), unused)) = (lock);        \
	acquire(G_PASTE(guard_, __LINE__))

/* Locks are pthread's, because ThreadSanitizer cannot see GLib's. */
#define CK_LOCK(mutex) CK_GUARD(pthread_mutex_t, pthread_mutex_lock, ck_unlock_mutex, mutex)
#define CK_READ_LOCK(lock) CK_GUARD(pthread_rwlock_t, pthread_rwlock_rdlock, ck_unlock_rwlock, lock)
#define CK_WRITE_LOCK(lock)                                                                        \
	CK_GUARD(pthread_rwlock_t, pthread_rwlock_wrlock, ck_unlock_rwlock, lock)

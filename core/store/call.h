/* The inside of a store, and the retry loop through which each of its requests goes. */
#pragma once
#include "core/store/backend.h"

#include <pthread.h>
#include <stdatomic.h>

#define CK_MOST_READINGS 16 /* of one reply, in search of two that agree */

/* One direction of the link. Transfers book consecutive stretches of its time. */
struct ck_lane {
	uint64_t limit;
	pthread_mutex_t lock;
	int64_t booked_until; /* lock */
};

struct ck_store {
	struct ck_backend *backend;
	_Atomic int64_t retry_time;
	atomic_bool offline;
	struct ck_lane up, down;
	pthread_mutex_t lock;
	GHashTable *confirmed; /* lock; entries of recent short listings, see listing.c */
	_Atomic uint64_t gets, puts, lists, deletes, retries, errors, bytes_sent, bytes_received;
};

/* The attempts at one request. */
struct ck_call {
	ck_store *store;
	_Atomic uint64_t *counter;
	GError **error;
	GError *failure; /* of the last attempt */
	unsigned retries;
	int64_t first_failure;
};

/*
 * True if an attempt is to be made now; one that fails sets `failure`, and asks again. Otherwise
 * the caller's error is set.
 */
bool ck_call_attempt(struct ck_call *call);

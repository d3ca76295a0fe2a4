/* This mount's writes that did not reach the store, by path, until they are mended. Thread-safe. */
#pragma once
#include "core/util/error.h"

#include <pthread.h>

struct ck_failures {
	pthread_mutex_t lock;
	GHashTable *by_path; /* GError */
};

typedef void ck_failure_fn(const char *path, const GError *failure, void *context);

void ck_failures_init(struct ck_failures *failures);
void ck_failures_clear(struct ck_failures *failures);
/* False if the path had failed already. */
bool ck_failures_add(struct ck_failures *failures, const char *path, const GError *failure);
/* Fails as the path did, if it did. */
bool ck_failures_check(struct ck_failures *failures, const char *path, GError **error);
/* Moves those at and beneath `path`, or forgets them if `destination` is NULL. */
void ck_failures_move(struct ck_failures *failures, const char *path, const char *destination);
/* Returns how many there are. */
size_t ck_failures_visit(struct ck_failures *failures, ck_failure_fn *visit, void *context);

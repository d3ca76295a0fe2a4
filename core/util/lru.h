/* A table that drops its least recently used values when they weigh too much. Not thread-safe. */
#pragma once
#include <glib.h>

typedef struct ck_lru ck_lru;

/* Keys are `key_size` plain bytes, and are copied. */
ck_lru *ck_lru_new(size_t key_size, size_t capacity, GDestroyNotify free_value);
void ck_lru_free(ck_lru *lru);

/* NULL if absent. The table keeps owning the value. */
void *ck_lru_get(ck_lru *lru, const void *key);
/* Takes the value, in place of any other. */
void ck_lru_put(ck_lru *lru, const void *key, void *value, size_t weight);
void ck_lru_remove(ck_lru *lru, const void *key);
void ck_lru_clear(ck_lru *lru);

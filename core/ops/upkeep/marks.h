/* One byte of flags for each stored chunk. What does not fit in memory goes to the database. */
#pragma once
#include "core/format/pack.h"
#include "core/index/kv.h"

typedef struct ck_marks ck_marks;

ck_marks *ck_marks_new(ck_kv *kv, size_t memory);
void ck_marks_free(ck_marks *marks);

uint8_t ck_marks_get(ck_marks *marks, const struct ck_chunk *chunk);
/* Returns the flags that it had before. */
uint8_t ck_marks_add(ck_marks *marks, const struct ck_chunk *chunk, uint8_t flags);

/* Brings parts of one disk's homes into the kernel's memory, in the background. Thread-safe. */
#pragma once
#include "core/cache/handles.h"
#include "core/format/home.h"

typedef struct ck_prefetcher ck_prefetcher;

ck_prefetcher *ck_prefetcher_new(ck_disk *disk, ck_handles *handles);
/* The disk must have settled. */
void ck_prefetcher_free(ck_prefetcher *prefetcher);

/* Never waits. A hint that finds the queue full is dropped. */
void ck_prefetcher_add(ck_prefetcher *prefetcher, const struct ck_place *place);
void ck_prefetcher_cancel(ck_prefetcher *prefetcher);

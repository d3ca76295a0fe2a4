/* Reading a file's content by offset. */
#pragma once
#include "core/data/reader.h"

typedef bool ck_extent_fn(const struct ck_extent *extent, void *context, GError **error);

/* Visits, in order and uncut, the extents that overlap the range. Stops when `visit` fails. */
bool ck_extents_walk(ck_reader *reader, const struct ck_content *content, uint64_t offset,
		     uint64_t size, ck_extent_fn *visit, void *context, GError **error);
/* Appends them to an array of struct ck_extent, for reading ahead: errors and excess end it. */
void ck_extents_collect(ck_reader *reader, const struct ck_content *content, uint64_t offset,
			uint64_t size, GArray *extents);
/* The bytes that are not holes. Reads each list once, however often the file repeats it. */
bool ck_extents_measure(ck_reader *reader, const struct ck_content *content, uint64_t *bytes,
			GError **error);
/* The range, cut at the file's end, as GBytes in order. Nothing is copied; holes read as zeros. */
GPtrArray *ck_extents_read(ck_reader *reader, const struct ck_content *content, uint64_t offset,
			   size_t size, GError **error);

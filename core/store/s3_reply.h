/* What S3's replies mean. One that is garbled, or belies its status, is EAGAIN. */
#pragma once
#include "core/store/backend.h"
#include "core/store/http.h"

/* Always fails, with the error that `reply` stands for. */
bool ck_s3_fail(const ck_http_reply *reply, GError **error);
/* The server does not take these keys, or no longer. */
bool ck_s3_refuses_keys(const ck_http_reply *reply);
/* The region that a refusal names as the right one, or NULL. */
char *ck_s3_proposed_region(const ck_http_reply *reply);

/* The reply to a GET of `size` bytes at `offset`. */
GBytes *ck_s3_read_range(const ck_http_reply *reply, uint64_t offset, size_t size, GError **error);
/*
 * The reply to ListObjectsV2 for `prefix`. Names lose their first `root_size` bytes. The cursor is
 * a parameter of the next query.
 */
bool ck_s3_read_page(const ck_http_reply *reply, const char *prefix, size_t root_size,
		     ck_page *page, GError **error);
/* The reply to DeleteObjects, which reports each key's failure under status 200. */
bool ck_s3_read_deletion(const ck_http_reply *reply, GError **error);

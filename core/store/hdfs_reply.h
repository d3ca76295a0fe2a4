/* What WebHDFS's replies mean. One that is garbled is EAGAIN. */
#pragma once
#include "core/store/backend.h"
#include "core/store/http.h"

/* Always fails, with the error that `reply` stands for. */
bool ck_hdfs_fail(const ck_http_reply *reply, GError **error);
/* The reply is this Java exception, or one that was caused by it. */
bool ck_hdfs_is_exception(const ck_http_reply *reply, const char *name);

bool ck_hdfs_read_boolean(const ck_http_reply *reply, bool *value, GError **error);
/* The reply to GETFILESTATUS. */
bool ck_hdfs_read_length(const ck_http_reply *reply, uint64_t *length, GError **error);
/* The reply to LISTSTATUS_BATCH. The cursor is the last name in the folder. */
bool ck_hdfs_read_page(const ck_http_reply *reply, const char *folder, ck_page *page,
		       GError **error);

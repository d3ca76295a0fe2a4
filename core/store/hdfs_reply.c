#include "core/store/hdfs_reply.h"

#include "core/store/text.h"
#include "core/util/clock.h"

/*
 * Statuses say little: WebHDFS gives 403, and HttpFS 500, for most exceptions. Those not listed
 * are tried again, as safe mode, a standby NameNode and a broken pipeline should be.
 */
static const struct {
	const char *exception;
	int error;
} meanings[] = {
	{"FileNotFoundException", ENOENT},
	{"AccessControlException", EACCES},
	{"AuthenticationException", EACCES},
	{"AuthorizationException", EACCES},
	{"SecurityException", EACCES},
	{"InvalidToken", EACCES},
	{"DSQuotaExceededException", EDQUOT},
	{"NSQuotaExceededException", EDQUOT},
	{"QuotaByStorageTypeExceededException", EDQUOT},
	{"MaxDirectoryItemsExceededException", ENOSPC},
	{"PathComponentTooLongException", ENAMETOOLONG},
	{"ParentNotDirectoryException", ENOTDIR},
	{"PathIsNotEmptyDirectoryException", ENOTEMPTY},
	{"InvalidPathException", EINVAL},
	{"IllegalArgumentException", EINVAL},
	{"UnsupportedOperationException", ENOTSUP},
};

static json_t *parse(const ck_http_reply *reply, bool success)
{
	return (reply->status == 200) == success ? ck_text_parse_json(reply->body) : NULL;
}

/* An exception is named twice, and counts only if both names agree. */
static const json_t *find_exception(const json_t *json)
{
	const json_t *exception = json_object_get(json, "RemoteException");
	const char *name = ck_text_member(exception, "exception");
	const char *class = ck_text_member(exception, "javaClassName");

	return name && class && g_str_has_suffix(class, name) ? exception : NULL;
}

static const char *message_of(const json_t *exception)
{
	const char *message = ck_text_member(exception, "message");

	return message ? message : "";
}

bool ck_hdfs_is_exception(const ck_http_reply *reply, const char *name)
{
	g_autoptr(json_t) json =
		reply->status >= 400 && reply->status != 404 ? parse(reply, false) : NULL;
	const json_t *exception = find_exception(json);

	return exception && (g_str_equal(ck_text_member(exception, "exception"), name) ||
			     strstr(message_of(exception), name));
}

static bool fail_without_exception(const ck_http_reply *reply, GError **error)
{
	if (reply->status == 401 || reply->status == 403)
		if (!strstr(ck_http_header(reply, "content-type"), "json"))
			return ck_fail(error, EACCES,
				       "not authenticated (HTTP %ld); get a Kerberos ticket with "
				       "kinit, or give --hdfs-token-file or --hdfs-user",
				       reply->status);
	if (ck_http_status_is_passing(reply->status) ||
	    strstr(ck_http_header(reply, "content-type"), "json"))
		return ck_fail(error, EAGAIN, "unreadable reply (HTTP %ld)", reply->status);
	return ck_fail(error, EIO,
		       "the server does not answer like WebHDFS (HTTP %ld); give the NameNode's "
		       "HTTP port, usually 9870",
		       reply->status);
}

bool ck_hdfs_fail(const ck_http_reply *reply, GError **error)
{
	g_autoptr(json_t) json = ck_text_parse_json(reply->body);
	const json_t *exception = find_exception(json);
	if (!exception)
		return fail_without_exception(reply, error);

	const char *name = ck_text_member(exception, "exception");
	g_autofree char *said = g_strjoin(": ", name, message_of(exception), NULL);
	g_autofree char *excerpt = ck_text_excerpt(said);
	int code = EAGAIN;

	for (size_t i = 0; i < G_N_ELEMENTS(meanings); i++)
		if (g_str_equal(meanings[i].exception, name))
			code = meanings[i].error;
	/* HttpFS passes this refusal on without its name. */
	if (strstr(message_of(exception), "is not allowed to impersonate"))
		code = EACCES;
	/* A NameNode that is not active yet cannot judge a token, and says so inside a refusal. */
	if (ck_hdfs_is_exception(reply, "StandbyException") ||
	    ck_hdfs_is_exception(reply, "RetriableException"))
		code = EAGAIN;
	return ck_fail(error, code, "%s", excerpt);
}

bool ck_hdfs_read_boolean(const ck_http_reply *reply, bool *value, GError **error)
{
	g_autoptr(json_t) json = parse(reply, true);
	const json_t *answer = json_object_get(json, "boolean");

	*value = json_is_true(answer);
	return json_is_boolean(answer) || ck_hdfs_fail(reply, error);
}

bool ck_hdfs_read_length(const ck_http_reply *reply, uint64_t *length, GError **error)
{
	g_autoptr(json_t) json = parse(reply, true);
	json_int_t value = -1;

	json_unpack(json, "{s:{s:I}}", "FileStatus", "length", &value);
	*length = (uint64_t)value;
	return value >= 0 || ck_hdfs_fail(reply, error);
}

static bool read_entry(json_t *status, const char *folder, ck_page *page, const char **leaf)
{
	json_int_t length, modified;
	const char *type;

	if (json_unpack(status, "{s:s,s:s,s:I,s:I}", "pathSuffix", leaf, "type", &type, "length",
			&length, "modificationTime", &modified) < 0 ||
	    length < 0 || strchr(*leaf, '/'))
		return false;
	/* The listing of a file is that file, without a name. */
	if (!**leaf || g_str_equal(type, "SYMLINK"))
		return true;

	g_autofree char *name = ck_path_join(folder, *leaf);
	if (g_str_equal(type, "DIRECTORY"))
		g_ptr_array_add(page->folders, g_steal_pointer(&name));
	else if (g_str_equal(type, "FILE"))
		ck_page_add(page, name, length,
			    CLAMP(modified, 0, INT64_MAX / CK_MILLISECOND) * CK_MILLISECOND);
	else
		return false;
	return true;
}

bool ck_hdfs_read_page(const ck_http_reply *reply, const char *folder, ck_page *page,
		       GError **error)
{
	g_autoptr(json_t) json = parse(reply, true);
	json_t *statuses;
	json_int_t remaining;
	const char *leaf = NULL;

	if (json_unpack(json, "{s:{s:{s:{s:o}},s:I}}", "DirectoryListing", "partialListing",
			"FileStatuses", "FileStatus", &statuses, "remainingEntries",
			&remaining) < 0 ||
	    !json_is_array(statuses))
		return ck_hdfs_fail(reply, error);

	bool sound = true;
	for (size_t i = 0; sound && i < json_array_size(statuses); i++)
		sound = read_entry(json_array_get(statuses, i), folder, page, &leaf);
	if (!sound || (remaining && !leaf))
		return ck_fail(error, EAGAIN, "garbled listing");
	page->next = remaining ? g_strdup(leaf) : NULL;
	return true;
}

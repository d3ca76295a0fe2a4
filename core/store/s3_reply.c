#include "core/store/s3_reply.h"

#include "core/store/aws_config.h"
#include "core/store/text.h"
#include "core/store/xml.h"

#include <inttypes.h>

static const struct meaning {
	const char *code;
	int error;
	const char *remedy;
} meanings[] = {
	{"NoSuchKey", ENOENT, ""},
	{"NoSuchBucket", EHOSTUNREACH,
	 "; check the bucket's name and the endpoint, or make the bucket"},
	{"AccessDenied", EACCES,
	 "; ckptfs needs s3:ListBucket, GetObject, PutObject and DeleteObject"},
	{"InvalidAccessKeyId", EACCES, "; check the access key and the endpoint"},
	{"SignatureDoesNotMatch", EACCES, "; check the secret key"},
	{"ExpiredToken", EACCES, "; renew the credentials"},
	{"TokenRefreshRequired", EACCES, "; renew the credentials"},
	{"InvalidToken", EACCES, "; check the session token"},
	{"NotImplemented", ENOTSUP, ""},
	{"XMinioStorageFull", ENOSPC, ""},
	{"XMinioAdminBucketQuotaExceeded", EDQUOT, ""},
	{"QuotaExceeded", EDQUOT, ""},
	{"InternalError", EAGAIN, ""},
	{"SlowDown", EAGAIN, ""},
	{"ServiceUnavailable", EAGAIN, ""},
	{"RequestTimeout", EAGAIN, ""},
	{"KMS.ThrottlingException", EAGAIN, ""},
	{"ThrottlingException", EAGAIN, ""},
	/* The body was damaged on its way to the server. */
	{"BadDigest", EAGAIN, ""},
	{"MalformedXML", EAGAIN, ""},
	{"IncompleteBody", EAGAIN, ""},
	{"XAmzContentChecksumMismatch", EAGAIN, ""},
	{"XAmzContentSHA256Mismatch", EAGAIN, ""},
};

static const struct meaning *find_meaning(const ck_xml *refusal)
{
	for (size_t i = 0; i < G_N_ELEMENTS(meanings); i++)
		if (g_str_equal(meanings[i].code, ck_xml_text(refusal, "Code")))
			return &meanings[i];
	return NULL;
}

static bool comes_from_s3(const ck_http_reply *reply)
{
	return *ck_http_header(reply, "x-amz-request-id") ||
	       strstr(ck_http_header(reply, "content-type"), "/xml");
}

/* For a reply whose code is unknown, which damage on the way can also make it. */
static int guess_error(const ck_http_reply *reply)
{
	if (reply->status == 412)
		return EEXIST;
	if (reply->status == 401 || reply->status == 403)
		return EACCES;
	if (reply->status == 501)
		return ENOTSUP;
	if (reply->status == 507)
		return ENOSPC;
	if (ck_http_status_is_passing(reply->status))
		return EAGAIN;
	if (comes_from_s3(reply) && (reply->status < 300 || reply->status == 307 ||
				     reply->status == 404 || reply->status == 409))
		return EAGAIN;
	return EIO;
}

static bool fail_with_refusal(const ck_http_reply *reply, const ck_xml *refusal, GError **error)
{
	const struct meaning *meaning = find_meaning(refusal);
	int code = meaning ? meaning->error : guess_error(reply);
	g_autofree char *said = g_strjoin(": ", ck_xml_text(refusal, "Code"),
					  ck_xml_text(refusal, "Message"), NULL);
	g_autofree char *excerpt = ck_text_excerpt(said);

	if (code == ENOENT && reply->status != 404)
		code = EAGAIN;
	if (refusal)
		return ck_fail(error, code, "%s (HTTP %ld)%s", excerpt, reply->status,
			       meaning ? meaning->remedy : "");
	if (code == EIO && comes_from_s3(reply))
		code = EAGAIN;
	return ck_fail(error, code, "%s (HTTP %ld)",
		       code == EIO ? "the endpoint does not answer like an S3 server"
				   : "unreadable reply",
		       reply->status);
}

bool ck_s3_fail(const ck_http_reply *reply, GError **error)
{
	g_autoptr(ck_xml) refusal = ck_xml_parse(reply->body, "Error");

	return fail_with_refusal(reply, refusal, error);
}

bool ck_s3_refuses_keys(const ck_http_reply *reply)
{
	g_autoptr(GError) error = NULL;

	return reply->status >= 400 && reply->status <= 403 && !ck_s3_fail(reply, &error) &&
	       ck_error_is(error, EACCES);
}

char *ck_s3_proposed_region(const ck_http_reply *reply)
{
	if (reply->status != 301 && reply->status != 307 && reply->status != 400)
		return NULL;

	g_autoptr(ck_xml) refusal = ck_xml_parse(reply->body, "Error");
	const char *region = ck_http_header(reply, "x-amz-bucket-region");

	if (!*region)
		region = ck_xml_text(refusal, "Region");
	return ck_aws_region_is_valid(region) ? g_strdup(region) : NULL;
}

/* The body must be the bytes asked for, and may be short only where the object ends. */
static bool is_right_range(const ck_http_reply *reply, uint64_t offset, size_t size)
{
	size_t received = g_bytes_get_size(reply->body);
	g_autofree char *range =
		g_strdup_printf("bytes %" PRIu64 "-%" PRIu64 "/", offset, offset + received - 1);
	g_autofree char *last = g_strdup_printf("%s%" PRIu64, range, offset + received);
	const char *header = ck_http_header(reply, "content-range");

	return received == size ? g_str_has_prefix(header, range) : g_str_equal(header, last);
}

GBytes *ck_s3_read_range(const ck_http_reply *reply, uint64_t offset, size_t size, GError **error)
{
	if (reply->status == 416)
		return g_bytes_new(NULL, 0);
	/* Some servers send all of an object that the range covers. An error has no ETag. */
	if ((reply->status == 206 && is_right_range(reply, offset, size)) ||
	    (reply->status == 200 && offset == 0 && *ck_http_header(reply, "etag")))
		return g_bytes_ref(reply->body);
	ck_s3_fail(reply, error);
	return NULL;
}

static char *read_key(const ck_xml *entry, bool escaped)
{
	g_autofree char *key = g_strdup(ck_xml_text(entry, "Key"));

	return escaped ? g_uri_unescape_string(g_strdelimit(key, "+", ' '), NULL)
		       : g_steal_pointer(&key);
}

static bool read_number(const ck_xml *element, const char *name, guint64 *number)
{
	return g_ascii_string_to_unsigned(ck_xml_text(element, name), 10, 0, INT64_MAX, number,
					  NULL);
}

/* A key can be checked by listing again, which an opaque token cannot. An empty page has none. */
static bool read_cursor(const ck_xml *listing, const char *last_key, ck_page *page)
{
	const char *truncated = ck_xml_text(listing, "IsTruncated");
	const char *token = ck_xml_text(listing, "NextContinuationToken");

	if (!g_str_equal(truncated, "true"))
		return g_str_equal(truncated, "false");

	GString *cursor = g_string_new(NULL);
	ck_http_add_parameter(cursor, last_key ? "start-after" : "continuation-token",
			      last_key ? last_key : token);
	page->next = g_string_free(cursor, false);
	return last_key || *token;
}

static bool read_listing(const ck_xml *listing, const char *prefix, size_t root_size, ck_page *page)
{
	const char *encoding = ck_xml_text(listing, "EncodingType");
	g_autofree char *key = NULL;
	guint64 count = 0, announced, size;

	for (unsigned i = 0; i < listing->children->len; i++) {
		const ck_xml *entry = listing->children->pdata[i];

		if (!g_str_equal(entry->name, "Contents"))
			continue;
		g_free(key);
		key = read_key(entry, *encoding);
		if (!key || !g_str_has_prefix(key, prefix) || !read_number(entry, "Size", &size))
			return false;
		/* Consoles make empty objects that stand for folders. */
		if (!g_str_has_suffix(key, "/"))
			ck_page_add(page, key + root_size, size, 0);
		count++;
	}
	if (ck_xml_child(listing, "KeyCount") &&
	    (!read_number(listing, "KeyCount", &announced) || announced != count))
		return false;
	return read_cursor(listing, key, page);
}

bool ck_s3_read_page(const ck_http_reply *reply, const char *prefix, size_t root_size,
		     ck_page *page, GError **error)
{
	g_autoptr(ck_xml) listing =
		reply->status == 200 ? ck_xml_parse(reply->body, "ListBucketResult") : NULL;

	if (!listing)
		return ck_s3_fail(reply, error);
	return read_listing(listing, prefix, root_size, page) ||
	       ck_fail(error, EAGAIN, "garbled listing");
}

bool ck_s3_read_deletion(const ck_http_reply *reply, GError **error)
{
	g_autoptr(ck_xml) result =
		reply->status == 200 ? ck_xml_parse(reply->body, "DeleteResult") : NULL;

	if (!result)
		return ck_s3_fail(reply, error);
	for (unsigned i = 0; i < result->children->len; i++) {
		const ck_xml *entry = result->children->pdata[i];

		if (g_str_equal(entry->name, "Error") &&
		    !g_str_equal(ck_xml_text(entry, "Code"), "NoSuchKey"))
			return fail_with_refusal(reply, entry, error);
	}
	return true;
}

#include "core/store/http.h"

#include "core/util/clock.h"
#include "core/util/io.h"
#include "core/util/scope.h"

#include <curl/curl.h>

#define DEFAULT_STALL_TIME (30 * CK_SECOND)
#define CONNECT_SECONDS 10L
#define LOCAL_SECONDS 3L
#define TEXT_LIMIT (16 * CK_MIB)
#define MOST_HEADERS 256
/* Large enough to make system calls rare, small enough to stay in the CPU's cache. */
#define BUFFER_SIZE (256 * CK_KIB)
/* A limited transfer pauses after each buffer, and a long pause would pass for a stall. */
#define LIMITED_BUFFER_SIZE (16 * CK_KIB)

struct ck_http {
	uint64_t upload_limit, download_limit;
	long stall_seconds;
	char *ca_bundle;
	pthread_mutex_t lock;
	GPtrArray *idle; /* lock; curl handles, each with its connections, the warmest last */
};

struct transfer {
	CURL *curl;
	ck_http_reply *reply;
	char *data;
	size_t size, capacity, limit;
	bool cut_off;
	unsigned sends;
	char problem[CURL_ERROR_SIZE];
};

static void start_curl(void)
{
	curl_global_init(CURL_GLOBAL_DEFAULT);
}

ck_http *ck_http_new(const struct ck_store_options *options)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	int64_t stall_time = options->stall_time ? options->stall_time : DEFAULT_STALL_TIME;
	ck_http *http = g_new(ck_http, 1);

	pthread_once(&once, start_curl);
	*http = (ck_http){
		.upload_limit = options->upload_limit,
		.download_limit = options->download_limit,
		.stall_seconds = MAX(stall_time / CK_SECOND, 1),
		.ca_bundle = options->ca_bundle ? g_canonicalize_filename(options->ca_bundle, NULL)
						: NULL,
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.idle = g_ptr_array_new_with_free_func(curl_easy_cleanup),
	};
	return http;
}

void ck_http_free(ck_http *http)
{
	g_ptr_array_unref(http->idle);
	g_free(http->ca_bundle);
	g_free(http);
}

static CURL *borrow_handle(ck_http *http)
{
	CK_LOCK(&http->lock);
	return http->idle->len ? g_ptr_array_steal_index(http->idle, http->idle->len - 1)
			       : curl_easy_init();
}

static void return_handle(ck_http *http, CURL *curl)
{
	curl_easy_reset(curl);

	CK_LOCK(&http->lock);
	g_ptr_array_add(http->idle, curl);
}

static int count_send(void *context, char *peer, char *local, int peer_port, int local_port)
{
	((struct transfer *)context)->sends++;
	return CURL_PREREQFUNC_OK;
}

static size_t take_header(char *line, size_t one, size_t size, void *context)
{
	GHashTable *headers = ((struct transfer *)context)->reply->headers;
	const char *colon = memchr(line, ':', size);

	if (size > 5 && memcmp(line, "HTTP/", 5) == 0)
		g_hash_table_remove_all(headers);
	else if (colon && g_hash_table_size(headers) < MOST_HEADERS)
		g_hash_table_insert(headers, g_ascii_strdown(line, colon - line),
				    g_strstrip(g_strndup(colon + 1, line + size - colon - 1)));
	return size;
}

/* A body whose length is announced gets one allocation, in which it then stays. */
static bool make_room(struct transfer *transfer, size_t needed)
{
	curl_off_t announced = -1;

	curl_easy_getinfo(transfer->curl, CURLINFO_CONTENT_LENGTH_DOWNLOAD_T, &announced);

	size_t wanted = announced >= (curl_off_t)needed ? (size_t)announced : 2 * needed;
	size_t capacity = MIN(wanted, transfer->limit);
	char *data = g_try_realloc(transfer->data, capacity);
	if (!data)
		return false;
	transfer->data = data;
	transfer->capacity = capacity;
	return true;
}

static size_t take_body(char *bytes, size_t one, size_t size, void *context)
{
	struct transfer *transfer = context;

	if (!transfer->data) {
		long status = 0;

		curl_easy_getinfo(transfer->curl, CURLINFO_RESPONSE_CODE, &status);
		if (status >= 300 || !transfer->limit)
			transfer->limit = TEXT_LIMIT;
	}

	size_t taken = MIN(size, transfer->limit - transfer->size);
	size_t needed = transfer->size + taken;
	if ((!transfer->data || needed > transfer->capacity) && !make_room(transfer, needed))
		return 0;
	memcpy(transfer->data + transfer->size, bytes, taken);
	transfer->size = needed;
	transfer->cut_off = taken < size;
	return taken;
}

static long buffer_size(uint64_t limit)
{
	return (long)(limit ? LIMITED_BUFFER_SIZE : BUFFER_SIZE);
}

static void set_transport(const ck_http *http, CURL *curl)
{
	curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "http,https");
	curl_easy_setopt(curl, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
	curl_easy_setopt(curl, CURLOPT_USERAGENT, "ckptfs/" CK_VERSION);
	curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
	curl_easy_setopt(curl, CURLOPT_PATH_AS_IS, 1L);
	curl_easy_setopt(curl, CURLOPT_TCP_KEEPALIVE, 1L);
	curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, MIN(CONNECT_SECONDS, http->stall_seconds));
	curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
	curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, http->stall_seconds);
	/* The store shares its limits among transfers. These only keep each one from bursting. */
	curl_easy_setopt(curl, CURLOPT_MAX_SEND_SPEED_LARGE, (curl_off_t)http->upload_limit);
	curl_easy_setopt(curl, CURLOPT_MAX_RECV_SPEED_LARGE, (curl_off_t)http->download_limit);
	curl_easy_setopt(curl, CURLOPT_UPLOAD_BUFFERSIZE, buffer_size(http->upload_limit));
	curl_easy_setopt(curl, CURLOPT_BUFFERSIZE, buffer_size(http->download_limit));
	if (http->ca_bundle) {
		curl_easy_setopt(curl, CURLOPT_CAINFO, http->ca_bundle);
		curl_easy_setopt(curl, CURLOPT_CAPATH, NULL);
	}
}

static void set_request(const struct ck_http_request *request, CURL *curl)
{
	curl_easy_setopt(curl, CURLOPT_URL, request->url);
	curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, request->method);
	if (request->body || g_str_equal(request->method, "PUT")) {
		size_t size = 0;
		const void *data = request->body ? g_bytes_get_data(request->body, &size) : NULL;

		/* Unlike an upload, this sends a small body in one packet with the headers. */
		curl_easy_setopt(curl, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)size);
		curl_easy_setopt(curl, CURLOPT_POSTFIELDS, size ? data : "");
	}
	if (request->negotiate) {
		curl_easy_setopt(curl, CURLOPT_HTTPAUTH, CURLAUTH_NEGOTIATE);
		curl_easy_setopt(curl, CURLOPT_USERPWD, ":");
	}
	if (request->local) {
		curl_easy_setopt(curl, CURLOPT_NOPROXY, "*");
		curl_easy_setopt(curl, CURLOPT_TIMEOUT, LOCAL_SECONDS);
	}
}

static CURLcode perform(const struct ck_http_request *request, struct transfer *transfer)
{
	struct curl_slist *headers = curl_slist_append(NULL, "Expect:");
	CURL *curl = transfer->curl;

	for (unsigned i = 0; request->headers && i < request->headers->len; i++)
		headers = curl_slist_append(headers, request->headers->pdata[i]);
	curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers);
	curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, transfer->problem);
	curl_easy_setopt(curl, CURLOPT_PREREQFUNCTION, count_send);
	curl_easy_setopt(curl, CURLOPT_PREREQDATA, transfer);
	curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, take_header);
	curl_easy_setopt(curl, CURLOPT_HEADERDATA, transfer);
	curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, take_body);
	curl_easy_setopt(curl, CURLOPT_WRITEDATA, transfer);

	CURLcode result = curl_easy_perform(curl);
	curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &transfer->reply->status);
	curl_slist_free_all(headers);
	return transfer->cut_off ? CURLE_OK : result;
}

static bool explain(CURLcode result, const char *problem, GError **error)
{
	if (!*problem)
		problem = curl_easy_strerror(result);

	switch (result) {
	case CURLE_PEER_FAILED_VERIFICATION:
		return ck_fail(error, EACCES,
			       "%s; if the server is the right one, name its authority's "
			       "certificate with --ca-bundle",
			       problem);
	case CURLE_SSL_CACERT_BADFILE:
		return ck_fail(error, EINVAL, "the CA bundle must be a readable PEM file: %s",
			       problem);
	case CURLE_URL_MALFORMAT:
	case CURLE_UNSUPPORTED_PROTOCOL:
		return ck_fail(error, EINVAL, "not the address of an HTTP server: %s", problem);
	case CURLE_WRITE_ERROR:
	case CURLE_OUT_OF_MEMORY:
		return ck_fail(error, ENOMEM, "no memory for the reply");
	default:
		return ck_fail(error, EAGAIN, "%s", problem);
	}
}

bool ck_http_send(ck_http *http, const struct ck_http_request *request, ck_http_reply *reply,
		  GError **error)
{
	struct transfer transfer = {
		.curl = borrow_handle(http), .reply = reply, .limit = request->limit};

	if (!transfer.curl)
		return ck_fail(error, ENOMEM, "cannot start libcurl");
	ck_http_reply_clear(reply);
	reply->headers = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
	set_transport(http, transfer.curl);
	set_request(request, transfer.curl);

	CURLcode result = perform(request, &transfer);
	return_handle(http, transfer.curl);
	reply->body = g_bytes_new_take(transfer.data, transfer.size);
	reply->resent = transfer.sends > 1;
	return result == CURLE_OK || explain(result, transfer.problem, error);
}

const char *ck_http_header(const ck_http_reply *reply, const char *name)
{
	const char *value = g_hash_table_lookup(reply->headers, name);

	return value ? value : "";
}

bool ck_http_status_is_passing(long status)
{
	return status == 408 || status == 429 || (status >= 500 && status != 501);
}

void ck_http_reply_clear(ck_http_reply *reply)
{
	g_clear_pointer(&reply->headers, g_hash_table_unref);
	g_clear_pointer(&reply->body, g_bytes_unref);
	reply->status = 0;
}

void ck_http_add_header(GPtrArray *headers, const char *name, const char *value)
{
	/* A value stays one header, whatever a file or a server put into it. */
	g_ptr_array_add(headers, g_strdelimit(g_strconcat(name, ": ", value, NULL), "\r\n", ' '));
}

void ck_http_add_parameter(GString *query, const char *name, const char *value)
{
	g_string_append_printf(query, "%s%s=", query->len ? "&" : "", name);
	g_string_append_uri_escaped(query, value, NULL, false);
}

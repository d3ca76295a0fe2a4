/* Blocking HTTP requests over connections that are kept for reuse. Thread-safe. */
#pragma once
#include "core/store/store.h"

typedef struct ck_http ck_http;

struct ck_http_request {
	const char *method;
	const char *url;
	const GPtrArray *headers; /* "name: value", or NULL */
	GBytes *body;		  /* or NULL */
	size_t limit;		  /* on the body of a good reply; 0 is enough for any listing */
	bool negotiate;		  /* authenticate with Kerberos */
	bool local;		  /* a service beside this host: no proxy, and little patience */
};

typedef struct {
	long status;
	GHashTable *headers; /* by lower-case name */
	GBytes *body;	     /* cut off at the limit */
	/* Sent again after a kept connection died, and so perhaps applied twice. */
	bool resent;
} ck_http_reply;

/* Of the options, uses the limits, `stall_time` and `ca_bundle`. */
ck_http *ck_http_new(const struct ck_store_options *options);
void ck_http_free(ck_http *http);

/*
 * True for a whole reply of any status; redirects are not followed. Fails with EAGAIN if trying
 * again may help. Messages never show the URL, which may hold a token.
 */
bool ck_http_send(ck_http *http, const struct ck_http_request *request, ck_http_reply *reply,
		  GError **error);

/* "" if the reply has no such header. `name` is in lower case. */
const char *ck_http_header(const ck_http_reply *reply, const char *name);
/* The server is busy or broken for now, whatever its reply says. */
bool ck_http_status_is_passing(long status);
void ck_http_reply_clear(ck_http_reply *reply);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(ck_http_reply, ck_http_reply_clear)

void ck_http_add_header(GPtrArray *headers, const char *name, const char *value);
/* Appends "name=value", escaped, after a '&' unless `query` is empty. */
void ck_http_add_parameter(GString *query, const char *name, const char *value);

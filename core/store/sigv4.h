/* AWS Signature Version 4. libcurl's own signer mangles queries in several of its releases. */
#pragma once
#include "core/util/error.h"

typedef struct {
	char *id, *secret;
	char *token;	/* or NULL */
	int64_t expiry; /* wall clock, or 0 for never */
} ck_aws_keys;

void ck_aws_keys_clear(ck_aws_keys *keys);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(ck_aws_keys, ck_aws_keys_clear)

struct ck_sigv4_request {
	const char *method;
	/* As it is sent: no user, no fragment, escaped in upper-case hex, and the query sorted. */
	const char *url;
	const char *region, *service;
	GBytes *body;	    /* or NULL */
	bool body_unsigned; /* it has a cheaper checksum among the headers */
	int64_t time;
};

/* Signs all of `headers`, whose names are in lower case, and adds those that AWS requires. */
void ck_sigv4_sign(const struct ck_sigv4_request *request, const ck_aws_keys *keys,
		   GPtrArray *headers);

/* Signed requests to one bucket. Learns its region and its clock from refusals. Thread-safe. */
#pragma once
#include "core/store/http.h"

typedef struct ck_s3_client ck_s3_client;

struct ck_s3_request {
	const char *method;
	const char *key;	  /* "" for the bucket itself */
	const char *query;	  /* sorted and escaped, or NULL */
	const GPtrArray *headers; /* with lower-case names, or NULL */
	GBytes *body;		  /* or NULL; the headers must hold its checksum */
	size_t limit;		  /* as in ck_http_request */
};

/* Sends no request. */
ck_s3_client *ck_s3_client_new(const char *bucket, const struct ck_store_options *options,
			       GError **error);
void ck_s3_client_free(ck_s3_client *client);

/* NULL for AWS itself. */
const char *ck_s3_client_endpoint(const ck_s3_client *client);
/* True for a reply of any status. */
bool ck_s3_client_send(ck_s3_client *client, const struct ck_s3_request *request,
		       ck_http_reply *reply, GError **error);

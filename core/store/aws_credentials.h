/* Finds AWS keys in the order that AWS's own tools use, and keeps them fresh. Thread-safe. */
#pragma once
#include "core/store/http.h"
#include "core/store/sigv4.h"

typedef struct ck_aws_credentials ck_aws_credentials;

/* Looks for nothing yet. `profile` is the one in force; `http` must outlive the result. */
ck_aws_credentials *ck_aws_credentials_new(ck_http *http, const struct ck_store_options *options,
					   const char *profile, const char *region);
void ck_aws_credentials_free(ck_aws_credentials *credentials);

/* Copies out keys that are good at `now`, a time by the server's clock. */
bool ck_aws_credentials_get(ck_aws_credentials *credentials, int64_t now, ck_aws_keys *keys,
			    GError **error);
/* Looks again after the server refused these keys. True if there are other ones now. */
bool ck_aws_credentials_replace(ck_aws_credentials *credentials, int64_t now,
				const ck_aws_keys *refused);
